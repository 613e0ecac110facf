import { keepClocks } from "./clock.js";
import { manageColumns } from "./columns.js";
import { manageCompletion } from "./completion.js";
import { manageCopying } from "./copy.js";
import { manageDialog } from "./dialog.js";
import { manageFilters } from "./filters.js";
import { followEvents } from "./live.js";
import { manageRacks } from "./racks.js";
import { manageSearch } from "./search.js";
import { manageSelection } from "./selection.js";
import { watchWorkers } from "./workers.js";

const content = document.getElementById("content");

keepClocks(Date.parse(content.dataset.now));
manageCopying();
manageDialog(document.getElementById("dialog"));
manageFilters(document.getElementById("filters"));
manageCompletion(document.querySelector("#filters #selector"));
manageColumns(document.getElementById("column-choice"));
manageSelection(document.getElementById("selection"));
manageSearch(document.querySelector("#find input"));
manageRacks(document.getElementById("racks"), document.getElementById("cell-caption"));
followEvents(content);
watchWorkers(document.getElementById("no-worker"));
