// The host list's columns live in the address. A cookie keeps the last choice for an address that names none.

import { refresh } from "./refresh.js";

const YEAR = 365 * 24 * 3600;

export function manageColumns(menu) {
  if (!menu) return;
  const boxes = [...menu.querySelectorAll("[type=checkbox]")];

  function choose(columns) {
    document.cookie = `host_columns=${columns}; path=${location.pathname}; max-age=${columns ? YEAR : 0}; samesite=lax`;
    document.getElementById("filters").elements.columns.value = columns;
    const address = new URL(location);
    if (columns) address.searchParams.set("columns", columns);
    else address.searchParams.delete("columns");
    history.replaceState(null, "", address);
    refresh({ rearrange: true });
  }

  // A narrow window leaves out some of the default columns.
  menu.addEventListener("beforetoggle", () => {
    const table = document.querySelector("#table .hosts");
    if (!table) return;
    for (const box of boxes) box.checked = Boolean(table.querySelector(`th.of-${box.value}`)?.offsetWidth);
  });
  menu.addEventListener("change", () => {
    const chosen = boxes.filter((box) => box.checked).map((box) => box.value);
    choose(chosen.join(",") || "none");
  });
  menu.addEventListener("reset", () => {
    menu.hidePopover();
    choose("");
  });
}
