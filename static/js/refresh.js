// This module updates the parts of the page marked `data-live`. The server renders them; no rule is repeated here.

import { morph } from "./morph.js";

// However many events arrive, the server is asked at most once in this time.
const SHORTEST_PAUSE = 1000;
const PAUSE_AFTER_FAILURE = 3000;
const TIMEOUT = 20000;

// Dispatches "outcome", whose detail is "current", "failed", "gone" or "signed-out".
export const refreshes = new EventTarget();

let wanted = false;
let rearranging = false;
let running = false;
let skipPause = () => {};

// Rows keep their places unless the person asked for something else: then `rearrange` is set.
export function refresh({ rearrange = false } = {}) {
  wanted = true;
  rearranging ||= rearrange;
  if (rearrange) skipPause();
  if (!running) run();
}

document.addEventListener("visibilitychange", () => running || run());

async function run() {
  running = true;
  while (wanted && !document.hidden) {
    const rearrange = rearranging;
    const began = performance.now();
    wanted = rearranging = false;
    const outcome = await fetchAndApply(rearrange).catch(() => "failed");
    refreshes.dispatchEvent(new CustomEvent("outcome", { detail: outcome }));
    if (outcome === "failed") {
      wanted = true;
      rearranging ||= rearrange;
      await pause(PAUSE_AFTER_FAILURE);
    } else if (!rearranging) {
      // A slow server is asked less often.
      await pause(Math.max(SHORTEST_PAUSE, 3 * (performance.now() - began)));
    }
  }
  running = false;
}

function pause(milliseconds) {
  return new Promise((resume) => {
    skipPause = resume;
    setTimeout(resume, Math.min(milliseconds, 5000));
  });
}

async function fetchAndApply(rearrange) {
  const rows = rearrange ? [] : [...document.querySelectorAll("[data-row]")].map((row) => row.dataset.row);
  const response = await fetch(location.href, {
    headers: { "Ironyard-Refresh": "true", "Ironyard-Rows": rows.join(" ") },
    signal: AbortSignal.timeout(TIMEOUT),
  });
  if (response.status === 401) return "signed-out";
  if (response.status === 404) return "gone";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("content")) return "failed";
  // The filters have changed meanwhile, so this answers an old question.
  if (rearranging) return "current";

  for (const part of document.querySelectorAll("[data-live]")) {
    const newer = page.getElementById(part.id);
    if (!newer) continue;
    morph(part, newer);
    // So that a button that has just appeared opens its dialog.
    htmx.process(part);
  }
  document.getElementById("content").dataset.freshFor = page.getElementById("content").dataset.freshFor;
  document.title = page.title;
  return "current";
}
