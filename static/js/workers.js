// This module shows a warning while no worker runs. A killed worker leaves no event, so the page polls.

const PAUSE = 5000;

export function watchWorkers(warning) {
  async function poll() {
    if (!document.hidden) {
      try {
        const options = { headers: { "Ironyard-Refresh": "true" }, signal: AbortSignal.timeout(PAUSE) };
        const { running } = await (await fetch(warning.dataset.address, options)).json();
        warning.hidden = running ?? warning.hidden;
      } catch {
        // The top bar reports an outage of the web server.
      }
    }
    setTimeout(poll, PAUSE);
  }
  setTimeout(poll, PAUSE);
}
