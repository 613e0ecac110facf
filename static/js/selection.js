// This module tracks a list's selected rows. A form with `data-kept-as` keeps them for the tab, across pages and filters.

import { refreshes } from "./refresh.js";

// More ids than this would make an address that a proxy may refuse.
const MOST_IN_AN_ADDRESS = 100;

export function manageSelection(form) {
  if (!form) return;
  const results = document.getElementById("results");
  const selectAll = form.querySelector("[data-select-all]");
  const { keptAs } = form.dataset;
  // Enabled while the selection is all that match; it then holds their query.
  const matching = form.elements.matching;
  const ticks = () => [...results.querySelectorAll("tr:not([data-gone]) [name=host]")];
  let ids = new Set();
  let last = null;

  // A list of only some hosts names in `data-scope` the filters that its address leaves unsaid.
  function query() {
    const filters = new URLSearchParams(location.search);
    for (const name of ["cursor", "sort", "columns"]) filters.delete(name);
    for (const [name, value] of new URLSearchParams(form.dataset.scope)) filters.set(name, value);
    filters.sort();
    return filters.toString();
  }

  function clear() {
    ids.clear();
    matching.disabled = true;
  }

  function restore() {
    const kept = keptAs && JSON.parse(sessionStorage.getItem(keptAs));
    ids = new Set(keptAs ? kept?.ids : ticks().flatMap((tick) => (tick.checked ? tick.value : [])));
    matching.disabled = typeof kept?.matching !== "string";
    matching.value = kept?.matching ?? "";
    show();
  }

  function show() {
    if (!matching.disabled && matching.value !== query()) clear();
    for (const row of results.querySelectorAll("[data-gone]")) ids.delete(row.dataset.row);
    const rows = ticks();
    if (!keptAs) ids = new Set(rows.map((tick) => tick.value).filter((id) => ids.has(id)));
    for (const tick of rows) tick.checked = matching.disabled ? ids.has(tick.value) : !tick.closest(".unmatched");
    if (keptAs) {
      sessionStorage.setItem(keptAs, JSON.stringify({ ids: [...ids], matching: matching.disabled ? null : query() }));
    }

    const total = Number(results.dataset.total);
    const ticked = rows.filter((tick) => tick.checked).length;
    const page = document.getElementById("select-page");
    if (page) {
      page.checked = ticked > 0 && ticked === rows.length;
      page.indeterminate = ticked > 0 && !page.checked;
    }
    const all = `${total.toLocaleString("en")} that match`;
    const elsewhere = ids.size > ticked ? `, ${(ids.size - ticked).toLocaleString("en")} not on this page` : "";
    const words = matching.disabled ? `${ids.size.toLocaleString("en")} selected${elsewhere}` : `All ${all} are selected`;
    const count = form.querySelector("[data-count]");
    if (count.textContent !== words) count.textContent = words;
    selectAll.textContent = `Select all ${all}`;
    selectAll.hidden = !matching.disabled || total <= ticked;
    form.hidden = matching.disabled ? !ids.size : !total;
  }

  results.addEventListener("click", ({ target, shiftKey }) => {
    if (target.form !== form) return;
    const rows = ticks();
    const ends = [rows.indexOf(shiftKey && rows.includes(last) ? last : target), rows.indexOf(target)];
    const affected = target.id === "select-page" ? rows : rows.slice(Math.min(...ends), Math.max(...ends) + 1);
    for (const tick of affected) tick.checked = target.checked;
    for (const tick of rows) ids[tick.checked ? "add" : "delete"](tick.value);
    matching.disabled = true;
    last = target;
    show();
  });

  selectAll.addEventListener("click", () => {
    ids.clear();
    matching.value = query();
    matching.disabled = false;
    form.querySelector("[type=reset]").focus();
    show();
  });

  form.addEventListener("reset", () => {
    clear();
    if (form.contains(document.activeElement)) document.getElementById("select-page")?.focus();
    show();
  });

  // The checkboxes hold only this page's share of the selection.
  form.addEventListener("htmx:configRequest", ({ detail: request }) => {
    if (!matching.disabled) return;
    request.formData.delete("host");
    if (ids.size <= MOST_IN_AN_ADDRESS) return ids.forEach((id) => request.formData.append("host", id));
    request.formData.set("hosts", [...ids].join(" "));
    request.formData.set("dialog", request.path);
    Object.assign(request.headers, { "Content-Type": "application/x-www-form-urlencoded", "X-CSRFToken": form.dataset.csrf });
    Object.assign(request, { verb: "post", path: form.dataset.keeper, useUrlParams: false });
  });

  // Once an action has taken the selection, it must not linger and join the next one.
  let opener = null;
  document.addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr } }) => {
    if (!elt.closest("#dialog")) opener = elt;
    else if (keptAs && form.contains(opener) && xhr.getResponseHeader("HX-Redirect")) form.reset();
  });

  // The page leaves room for the bar, which would otherwise cover the links to the other pages.
  const leaveRoom = () => document.documentElement.style.setProperty("--selection-height", `${form.offsetHeight}px`);
  new ResizeObserver(leaveRoom).observe(form);

  refreshes.addEventListener("outcome", show);
  addEventListener("pageshow", restore);
  restore();
}
