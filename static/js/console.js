import { keepClocks } from "./clock.js";
import { manageDialog } from "./dialog.js";
import { manageFilters } from "./filters.js";
import { followEvents } from "./live.js";

const content = document.getElementById("content");

keepClocks(Date.parse(content.dataset.now));
manageDialog(document.getElementById("dialog"));
manageFilters(document.getElementById("filters"));
followEvents(Number(content.dataset.since), content.dataset.follow.split(" "));
