// This module keeps ages and durations current, in the words of console/templatetags/readable.py.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

function span(seconds, parts) {
  let left = Math.max(Math.floor(seconds), 0);
  const words = [];
  for (const [unit, size] of UNITS.filter(([, size]) => size <= Math.max(left, 1)).slice(0, parts)) {
    const count = Math.floor(left / size);
    left %= size;
    if (count || !words.length) words.push(`${count} ${unit}`);
  }
  return words.join(" ");
}

function relative(age) {
  if (Math.abs(age) < 5) return "just now";
  return age > 0 ? `${span(age, 1)} ago` : `in ${span(-age, 2)}`;
}

export function keepClocks(serverNow) {
  // The browser's own clock may be wrong.
  const skew = serverNow - Date.now();
  setInterval(() => {
    for (const time of document.querySelectorAll("time[data-clock]")) {
      const age = (Date.now() + skew - Date.parse(time.dateTime)) / 1000;
      const words = time.dataset.clock === "elapsed" ? span(age, 2) : relative(age);
      if (time.textContent !== words) time.firstChild.nodeValue = words;
    }
  }, 1000);
}
