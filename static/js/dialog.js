// Each page has one dialog, which htmx fills. It is outside the live parts, so no refresh touches what is typed there.

const NO_ANSWER = "Ironyard did not answer. Try again: sending the same form twice asks only once.";

export function manageDialog(dialog) {
  function complain(words) {
    const notice = document.getElementById("no-answer").content.firstElementChild.cloneNode(true);
    notice.querySelector("p").textContent = words;
    dialog.querySelector("[data-no-answer]")?.remove();
    (dialog.querySelector("form > .stack") ?? dialog).prepend(notice);
    if (!dialog.open) dialog.showModal();
    notice.scrollIntoView({ block: "nearest" });
  }

  // Unlike a disabled button, one with aria-disabled can be reached by keyboard, and so can its reason.
  document.addEventListener(
    "click",
    (event) => {
      if (!event.target.closest("[aria-disabled]")) return;
      event.preventDefault();
      event.stopPropagation();
    },
    { capture: true },
  );

  dialog.addEventListener("click", (event) => {
    if (event.target.closest("[data-close]") || (event.target === dialog && !dialog.querySelector("form"))) {
      event.preventDefault();
      dialog.close();
    }
  });
  // What was typed may be secret.
  dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());

  // An answer that is not the form again must not replace what was typed.
  dialog.addEventListener("htmx:beforeSwap", (event) => {
    // It is done, and the page behind learns the outcome over the websocket.
    if (event.detail.xhr.status === 204) {
      event.detail.shouldSwap = false;
      return dialog.close();
    }
    const answer = new DOMParser().parseFromString(event.detail.serverResponse, "text/html");
    if (answer.querySelector(".dialog-form")) return;
    event.detail.shouldSwap = false;
    complain(answer.getElementById("problem")?.textContent ?? NO_ANSWER);
  });
  dialog.addEventListener("htmx:afterSwap", (event) => {
    if (!dialog.open) dialog.showModal();
    // A plan that follows what is being typed takes no focus from it.
    if (event.detail.target !== dialog) return;
    dialog.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
    dialog.querySelector("[aria-invalid=true]")?.focus();
  });
  for (const failure of ["htmx:sendError", "htmx:timeout"]) {
    document.addEventListener(failure, () => complain(NO_ANSWER));
  }
}
