// This module makes an element match a newer rendering of itself, keeping every node that can be kept,
// and with it focus, selection and scroll position.

export function morph(current, wanted) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.nodeValue !== wanted.nodeValue) current.nodeValue = wanted.nodeValue;
    return;
  }
  if (current.isEqualNode(wanted)) return;
  copyAttributes(current, wanted);
  // The server no longer knows what a deleted row held.
  if (!wanted.hasAttribute("data-gone")) morphChildren(current, wanted);
}

function copyAttributes(current, wanted) {
  for (const name of current.getAttributeNames()) {
    // What the reader has unfolded stays so.
    if (name === "open" && current.localName === "details") continue;
    if (!wanted.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
}

// Children pair up by id, and those without one by their tag, in order.
function morphChildren(current, wanted) {
  const keyOf = (node) => (node.id ? `#${node.id}` : node.nodeName);
  const spare = Map.groupBy(current.childNodes, keyOf);
  const pairs = [...wanted.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const unused of [...spare.values()].flat()) unused.remove();

  // Moving an element takes its focus away, so text and comments move around the elements instead.
  let place = current.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) morph(kept, child);
    if (kept?.nodeType === Node.ELEMENT_NODE) {
      while (place && place.nodeType !== Node.ELEMENT_NODE) {
        const passed = place;
        place = place.nextSibling;
        passed.remove();
      }
    }
    if (kept && kept === place) place = place.nextSibling;
    else current.insertBefore(kept ?? child, place);
  }
}
