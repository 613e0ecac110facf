// This is a classic script in the head, so that the theme is set before the first paint.
{
  const THEMES = ["system", "light", "dark"];
  const root = document.documentElement;

  const apply = (theme) => {
    root.dataset.theme = THEMES.includes(theme) ? theme : "system";
    const label = document.querySelector("#theme span");
    if (label) label.textContent = `Theme: ${root.dataset.theme}`;
  };

  apply(localStorage.getItem("theme"));
  addEventListener("storage", () => apply(localStorage.getItem("theme")));
  addEventListener("DOMContentLoaded", () => {
    apply(root.dataset.theme);
    document.getElementById("theme")?.addEventListener("click", () => {
      apply(THEMES[(THEMES.indexOf(root.dataset.theme) + 1) % THEMES.length]);
      localStorage.setItem("theme", root.dataset.theme);
    });
  });
}
