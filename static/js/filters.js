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

  form.addEventListener("input", (event) => {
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

  document.addEventListener("keydown", (event) => {
    const search = form.querySelector("[type=search]");
    const busy = event.ctrlKey || event.metaKey || event.target.closest("input, textarea, select, dialog");
    if (event.key !== "/" || !search || busy) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
}
