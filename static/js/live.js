// This module follows the events websocket, refreshes the page when an event concerns it, and shows whether the page
// is current.

import { recountInbox } from "./inbox.js";
import { refresh, refreshes } from "./refresh.js";

// The server sends a heartbeat after ten quiet seconds.
const LONGEST_SILENCE = 25000;
const LONGEST_PAUSE = 5000;
// A longer timeout would overflow, and fire at once.
const LONGEST_TIMEOUT = 2 ** 31 - 1;
const SIGNED_OUT = 1008;

const TROUBLE = {
  "signed-out": "Signed out. Reload to sign in.",
  gone: "This no longer exists.",
  disconnected: "Disconnected, so this may be old. Reconnecting…",
  failed: "Cannot refresh, so this may be old. Trying again…",
};

export function followEvents(content) {
  const topics = content.dataset.follow.split(" ");
  let since = Number(content.dataset.since);
  const indicator = document.getElementById("connection");
  let connected = null;
  let outcome = "current";
  let failures = 0;
  let ageing;

  // An Ironic also goes stale by age alone, as when the worker is down, and no event can tell of that.
  function awaitStaleness() {
    clearTimeout(ageing);
    const seconds = Number(content.dataset.freshFor);
    if (seconds && topics.includes("age")) ageing = setTimeout(refresh, Math.min(seconds * 1000, LONGEST_TIMEOUT));
  }

  function report() {
    const lost = connected === false && !["signed-out", "gone"].includes(outcome);
    const trouble = TROUBLE[lost ? "disconnected" : outcome];
    const words = trouble ?? (connected ? "Live" : "Connecting");
    const label = indicator.querySelector("span");
    indicator.dataset.state = trouble ? "lost" : words.toLowerCase();
    if (label.textContent !== words) label.textContent = words;
  }

  function receive({ events = [], reset = false }) {
    // With no cursor the next connection starts from then, and refreshes.
    since = reset ? null : (events.at(-1)?.seq ?? since);
    const concerns = (event) => [event.object, event.id, event.data.host].some((name) => name && topics.includes(name));
    if (reset || events.some(concerns)) refresh();
    else if (events.some((event) => event.object === "host")) recountInbox();
  }

  function connect() {
    const address = new URL(`/ws/v1/events/?since=${since ?? ""}`, location.href);
    address.protocol = address.protocol.replace("http", "ws");
    const socket = new WebSocket(address);
    let watchdog;
    let opened = false;

    const giveUp = (event) => {
      clearTimeout(watchdog);
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.close();
      connected = false;
      report();
      // A browser does not say why a handshake was refused; the page's own answer does.
      if (!opened || event?.code === SIGNED_OUT) refresh();
      const pause = Math.min(250 * 2 ** failures++, LONGEST_PAUSE);
      setTimeout(connect, pause * (0.5 + Math.random() / 2));
    };
    const watch = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(giveUp, LONGEST_SILENCE);
    };

    watch();
    socket.onclose = giveUp;
    socket.onopen = () => {
      if (connected === false) refresh();
      connected = opened = true;
      report();
    };
    socket.onmessage = (message) => {
      failures = 0;
      watch();
      receive(JSON.parse(message.data));
    };
  }

  refreshes.addEventListener("outcome", (event) => {
    outcome = event.detail;
    if (outcome === "current") awaitStaleness();
    report();
  });
  awaitStaleness();
  connect();
}
