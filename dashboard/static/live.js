// Fetches the page again every second, and changes only the nodes that differ. So focus, scroll
// position, typed text and opened groups stay as they are.
const WHOLES = "tr, li, p, pre, dd, h1, summary, .tile, .markdown"; // each is updated whole or not at all
let version = "";
let isPressed = false;
let isHeldBack = false;
addEventListener("pointerdown", () => (isPressed = true));
for (const name of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(name, () => (isPressed = false));
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if ((old.nodeType !== Node.ELEMENT_NODE || old.matches(WHOLES)) && isSelected(old)) {
    isHeldBack = true;
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
  } else {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
    }
    updateChildren(old, fresh);
  }
}

function updateChildren(old, fresh) {
  const keyOf = (node) => `${node.nodeName} ${node.id ?? ""} ${node.classList?.[0] ?? ""}`;
  const unused = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.shift(), node]);
  for (const node of [...unused.values()].flat()) {
    if (node.nodeType === Node.ELEMENT_NODE && isSelected(node)) isHeldBack = true;
    else node.remove();
  }
  let previous = null;
  for (const [kept, node] of pairs) {
    const isElement = kept?.nodeType === Node.ELEMENT_NODE;
    const next = previous ? previous.nextSibling : old.firstChild;
    // Moving an element would take its focus away, so one that is in order stays where it is.
    const isInOrder = kept && (!previous || previous.compareDocumentPosition(kept) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (!(isElement ? isInOrder : kept && kept === next)) old.insertBefore(kept ?? node, next);
    if (kept) update(kept, node);
    previous = kept ?? node;
  }
}

async function refresh() {
  const options = { headers: { "Skitter-Version": version }, signal: AbortSignal.timeout(10000) };
  const response = await fetch(location.href, options);
  if (response.status === 204 || isPressed) return; // a change would swallow a click
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector("main#view")) throw new Error("a proxy has answered");
  isHeldBack = false;
  document.title = page.title;
  update(document.querySelector("main"), page.querySelector("main"));
  version = isHeldBack ? "" : (response.headers.get("Skitter-Version") ?? "");
  document.getElementById("held").hidden = !isHeldBack;
}

async function keepFresh() {
  if (!document.hidden) {
    const isOnline = await refresh().then(() => true, () => false);
    document.getElementById("offline").hidden = isOnline;
    document.body.classList.toggle("offline", !isOnline);
  }
  setTimeout(keepFresh, 1000);
}

if (!("still" in document.body.dataset)) setTimeout(keepFresh, 1000);
