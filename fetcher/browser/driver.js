// Clicks, scrolls and reads the page for actions.py and tab.py. `watcher` is from watcher.js.
function drive(watcher) {
  const { roots, textsIn } = watcher;
  const { Event, Map, Set } = window; // the page may replace these

  // Reading.

  // Returns the page's HTML, with each open shadow root in the place of its host's children.
  function html() {
    let top = document.documentElement;
    if (!top) return "";
    if ([...top.querySelectorAll("*")].some((element) => element.shadowRoot)) {
      top = flattened(top, document.implementation.createHTMLDocument());
    }
    return (document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "") + top.outerHTML;
  }

  // The copy is made in an inert document, so that no custom element's code runs again.
  function flattened(node, inert) {
    const copy = inert.importNode(node, node.localName === "template");
    const add = (children) => {
      for (const child of children) {
        const isSlot = child.localName === "slot" && child.getRootNode() !== document;
        if (isSlot) add(child.assignedNodes({ flatten: true }));
        else copy.appendChild(flattened(child, inert));
      }
    };
    add((node.shadowRoot ?? node).childNodes);
    return copy;
  }

  // What is new.

  const everShown = new Set();
  let shown = new Set();
  let lastHtml = "";
  let hasOnlyLost = false; // by the last action

  // Says whether the page has texts, links or images that it never had. If some have gone, as from
  // a list that keeps only the rows in view, it also returns the HTML that had them.
  function compare() {
    const before = shown;
    const earlier = lastHtml;
    shown = new Set();
    const counts = new Map();
    const add = (text) => {
      counts.set(text, (counts.get(text) ?? 0) + 1);
      shown.add(`${counts.get(text)} ${text}`);
    };
    for (const root of roots) {
      for (const [text] of textsIn(root)) add(text);
      for (const each of root.querySelectorAll("a[href], img[src]")) {
        add(each.getAttribute("href") ?? each.getAttribute("src"));
      }
    }
    const fresh = [...shown].filter((each) => !everShown.has(each));
    for (const each of fresh) everShown.add(each);
    lastHtml = html();
    hasOnlyLost = fresh.length === 0 && shown.size < before.size;
    const hasLost = [...before].some((each) => !shown.has(each));
    return { hasNew: fresh.length > 0 && (shown.size > before.size || isMoreThanCounting(fresh, before)), earlier: hasLost ? earlier : "" };
  }

  // A clock or a page number changes only its digits. Rows may too, but then several alike do.
  function isMoreThanCounting(fresh, before) {
    const shape = (text) => text.replace(/\d+/g, "0");
    const shapes = new Set([...before].map(shape));
    const freshShapes = fresh.map(shape);
    return new Set(freshShapes).size < fresh.length || freshShapes.some((each) => !shapes.has(each));
  }

  // Clicking.

  const DISABLED = ":disabled, [aria-disabled=true]";
  const clicked = new WeakSet();
  const spent = new WeakSet();
  let last = null;

  // Clicks each of the elements once, and then those that may load more. Returns false if none is left.
  function clickOneOf(elements) {
    const usable = elements.filter(
      (each) =>
        each.checkVisibility({ visibilityProperty: true }) &&
        !spent.has(each) &&
        !each.matches(`${DISABLED}, [aria-expanded=true], details[open] > summary`),
    );
    const element = usable.find((each) => !clicked.has(each)) ?? usable.at(-1);
    if (!element) return false;
    last = { element, isAgain: clicked.has(element) };
    clicked.add(element);
    click(element);
    return true;
  }

  // Leaves the last element alone from now on. If it has closed what it had opened, it is clicked
  // once more, and the result is true.
  function giveUp() {
    spent.add(last.element);
    const undoes = hasOnlyLost && last.isAgain && !last.element.matches(DISABLED);
    if (undoes) click(last.element);
    return undoes;
  }

  function click(element) {
    watcher.restart();
    const options = { bubbles: true, cancelable: true, composed: true, view: window };
    for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
      element.dispatchEvent(new PointerEvent(type, options));
    }
  }

  // Scrolling.

  // Scrolls the page, and each pane in it, down by most of its height, or else to the top. Returns
  // whether any has moved down.
  async function scroll(toTop) {
    watcher.restart();
    const isPane = (element) =>
      element.scrollHeight > element.clientHeight + 1 &&
      element.clientHeight >= 100 &&
      /auto|scroll/.test(getComputedStyle(element).overflowY);
    const panes = roots.flatMap((root) => [...root.querySelectorAll("*")].filter(isPane));
    let hasMoved = false;
    for (const pane of new Set([document.scrollingElement, ...panes])) {
      const top = pane.scrollTop;
      pane.scrollBy({ top: toTop ? -top : 0.9 * Math.min(pane.clientHeight, innerHeight), behavior: "instant" });
      hasMoved ||= pane.scrollTop > top;
    }
    // A page that is too short to scroll may still load more on this event.
    if (!hasMoved && !toTop) document.dispatchEvent(new Event("scroll", { bubbles: true }));
    await watcher.nextFrame();
    return hasMoved;
  }

  function read() {
    return { html: html(), url: location.href, usesDatabase: watcher.leave() };
  }

  return { settle: watcher.settle, compare, clickOneOf, giveUp, scroll, read };
}
