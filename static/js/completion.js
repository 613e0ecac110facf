// The selector box is an ARIA combobox. The server reads the text before the caret, and says what could follow.

// The last term still lacks its value, so applying it would only show an error.
const UNFINISHED = /(^|,)[^=<>()]*$|[=<>]\s*$|\([^)]*$/;

export function manageCompletion(box) {
  if (!box) return;
  const list = document.getElementById("completions");
  let asking;
  let replaces = "";
  let active = -1;

  function offer(options) {
    const item = (option, n) =>
      Object.assign(document.createElement("li"), { id: `completion-${n}`, role: "option", textContent: option });
    list.replaceChildren(...options.map(item));
    list.hidden = !options.length;
    box.ariaExpanded = String(!list.hidden);
    activate(-1);
  }

  function activate(position) {
    active = position;
    for (const [n, item] of [...list.children].entries()) item.ariaSelected = String(n === active);
    if (active < 0) return box.removeAttribute("aria-activedescendant");
    box.setAttribute("aria-activedescendant", list.children[active].id);
    list.children[active].scrollIntoView({ block: "nearest" });
  }

  function close() {
    asking?.abort();
    offer([]);
  }

  // The old suggestions go at once, so that none is ever put into a text that it was not made for.
  async function suggest() {
    close();
    asking = new AbortController();
    const query = new URLSearchParams({ text: box.value.slice(0, box.selectionStart) });
    try {
      const options = { headers: { "Ironyard-Refresh": "true" }, signal: asking.signal };
      const answer = await (await fetch(`${box.dataset.address}?${query}`, options)).json();
      replaces = answer.replaces;
      offer(answer.options);
    } catch {
      // A newer question took its place, or the server is away, which the top bar reports.
    }
  }

  function accept(item) {
    const caret = box.selectionStart;
    const restOfWord = box.value.slice(caret).match(item.textContent.endsWith("=") ? /^[\w./-]*[=!<>]*/ : /^[\w./:-]*/);
    box.setRangeText(item.textContent, caret - replaces.length, caret + restOfWord[0].length, "end");
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  box.addEventListener("input", (event) => {
    if (box.value.trim() && UNFINISHED.test(box.value.replace(/"[^"]*"|'[^']*'/g, "x"))) event.stopPropagation();
    suggest();
  });
  box.addEventListener("click", suggest);
  box.addEventListener("blur", close);
  box.addEventListener("keydown", (event) => {
    const count = list.children.length;
    const chosen = list.children[active];
    if (event.isComposing) return;
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      if (!count) suggest();
      else activate(event.key === "ArrowDown" ? (active + 1) % count : (Math.max(active, 0) + count - 1) % count);
    } else if (event.key === "Enter" && chosen) {
      accept(chosen);
    } else if (event.key === "Tab" && !event.shiftKey && (chosen || (count && replaces))) {
      accept(chosen ?? list.children[0]);
    } else if (event.key === "Escape" && count) {
      close();
    } else {
      if (["Enter", "ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) close();
      // A form with two text boxes and no button is not submitted by Enter.
      if (event.key !== "Enter") return;
      box.form.requestSubmit();
    }
    event.preventDefault();
  });

  // The box keeps the focus.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  list.addEventListener("click", ({ target }) => target.role === "option" && accept(target));
}
