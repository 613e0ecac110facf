// This module tracks a list's selected rows. The checkboxes hold the selection, and a live refresh keeps them.

import { refreshes } from "./refresh.js";

export function manageSelection(form) {
  if (!form) return;
  const results = document.getElementById("results");
  const selectAll = form.querySelector("[data-select-all]");
  // Enabled while the selection is all that match; it then holds their query.
  const matching = form.elements.matching;
  const ticks = () => [...results.querySelectorAll("tr:not([data-gone]) [name=host]")];
  let last = null;

  // A list of only some hosts names in `data-scope` the filters that its address leaves unsaid.
  function query() {
    const filters = new URLSearchParams(location.search);
    for (const [name, value] of new URLSearchParams(form.dataset.scope)) filters.set(name, value);
    return filters.toString();
  }

  function show() {
    if (!matching.disabled && matching.value !== query()) form.reset();
    if (!matching.disabled) for (const tick of ticks()) tick.checked = !tick.closest(".unmatched");
    const total = Number(results.dataset.total);
    const ticked = ticks().filter((tick) => tick.checked).length;
    const page = document.getElementById("select-page");
    if (page) {
      page.checked = ticked > 0 && ticked === ticks().length;
      page.indeterminate = ticked > 0 && !page.checked;
    }
    const all = `${total.toLocaleString("en")} that match`;
    const words = matching.disabled ? `${ticked} selected` : `All ${all} are selected`;
    const count = form.querySelector("[data-count]");
    if (count.textContent !== words) count.textContent = words;
    selectAll.textContent = `Select all ${all}`;
    selectAll.hidden = !matching.disabled || total <= ticked;
    form.hidden = !ticked;
  }

  results.addEventListener("click", ({ target, shiftKey }) => {
    if (target.form !== form) return;
    const rows = ticks();
    const ends = [rows.indexOf(shiftKey && rows.includes(last) ? last : target), rows.indexOf(target)];
    const affected = target.id === "select-page" ? rows : rows.slice(Math.min(...ends), Math.max(...ends) + 1);
    for (const tick of affected) tick.checked = target.checked;
    matching.disabled = true;
    last = target;
    show();
  });

  selectAll.addEventListener("click", () => {
    matching.value = query();
    matching.disabled = false;
    form.querySelector("[type=reset]").focus();
    show();
  });

  form.addEventListener("reset", () => {
    matching.disabled = true;
    if (form.contains(document.activeElement)) document.getElementById("select-page")?.focus();
    // The ticks are cleared after this event.
    setTimeout(show);
  });
  refreshes.addEventListener("outcome", show);
  addEventListener("pageshow", show);
}
