// A list's filters apply as they change, and live in the address.

import { refresh } from "./refresh.js";

const TYPING_PAUSE = 150;

export function manageFilters(form) {
  if (!form) return;
  let typing;

  function apply() {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim())).toString();
    history.replaceState(null, "", location.pathname + (query && `?${query}`));
    refresh({ rearrange: true });
  }

  // These fields stand in until the server has drawn their chips.
  function addFilter(menu) {
    const chips = document.getElementById("chips");
    const added = new URLSearchParams(menu.value);
    for (const field of chips.querySelectorAll("input")) {
      if (added.has(field.name)) (field.closest(".chip") ?? field).remove();
    }
    for (const [name, value] of added) {
      chips.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    }
    menu.value = "";
  }

  form.addEventListener("input", (event) => {
    if (event.target.id === "more-filters") addFilter(event.target);
    clearTimeout(typing);
    typing = setTimeout(apply, event.target.type === "search" ? TYPING_PAUSE : 0);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply();
  });

  document.addEventListener("click", (event) => {
    if (!event.target.closest("[data-rearrange]")) return;
    event.preventDefault();
    refresh({ rearrange: true });
  });
}
