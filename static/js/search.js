// `/` focuses the frame's search box, unless the page's list has a search of its own.

export function manageSearch(box) {
  document.addEventListener("keydown", (event) => {
    const typing = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
    if (event.key !== "/" || event.ctrlKey || event.metaKey || typing) return;
    const search = document.querySelector("#filters [type=search]") ?? box;
    event.preventDefault();
    search.focus();
    search.select();
  });
}
