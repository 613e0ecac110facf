// A button with `data-copy` copies the text of the element that it names.

const SHOWN_FOR = 2000;

export function manageCopying() {
  document.addEventListener("click", async (event) => {
    const button = event.target.closest("[data-copy]");
    if (!button) return;
    const source = document.getElementById(button.dataset.copy);
    const label = button.querySelector("span");
    try {
      await navigator.clipboard.writeText(source.textContent);
      label.textContent = "Copied";
    } catch {
      // Over plain HTTP a page has no clipboard.
      getSelection().selectAllChildren(source);
      label.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (label.textContent = "Copy"), SHOWN_FOR);
  });
}
