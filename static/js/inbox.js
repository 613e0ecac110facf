// This module keeps the navigation's count of the inbox current on a page that an event does not otherwise concern.

const SHORTEST_PAUSE = 2000;

let wanted = false;
let running = false;

export function recountInbox() {
  wanted = true;
  if (!running) run();
}

document.addEventListener("visibilitychange", () => running || run());

async function run() {
  running = true;
  const badge = document.getElementById("inbox-count");
  while (wanted && !document.hidden) {
    wanted = false;
    try {
      const answer = await fetch(badge.dataset.address, { headers: { "Ironyard-Refresh": "true" } });
      const { count } = await answer.json();
      badge.textContent = count ? count.toLocaleString("en") : "";
    } catch {
      // The websocket reports an outage, and its return refreshes the whole page.
    }
    await new Promise((resume) => setTimeout(resume, SHORTEST_PAUSE));
  }
  running = false;
}
