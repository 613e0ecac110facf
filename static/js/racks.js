// A rack is one tab stop, in which the arrow keys move. The cell in focus or under the pointer is named beside it.

export function manageRacks(racks, caption) {
  if (!racks) return;

  function name(event) {
    const cell = event.target.closest("a.cell");
    caption.textContent = cell?.ariaLabel ?? "";
    if (!cell) return;
    const { left, top } = cell.getBoundingClientRect();
    caption.style.left = "0";
    caption.style.left = `${Math.min(left, document.documentElement.clientWidth - caption.offsetWidth - 8)}px`;
    caption.style.top = `${top - caption.offsetHeight - 6}px`;
  }

  for (const type of ["pointerover", "focusin"]) racks.addEventListener(type, name);
  for (const type of ["pointerleave", "focusout", "wheel"]) {
    racks.addEventListener(type, () => caption.replaceChildren(), { passive: true });
  }

  racks.addEventListener("keydown", (event) => {
    const cell = event.target.closest("a.cell");
    if (!cell || event.altKey) return;
    const cells = [...cell.parentElement.children];
    const columns = getComputedStyle(cell.parentElement).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!step) return;
    event.preventDefault();
    cells[cells.indexOf(cell) + step]?.focus();
  });
}
