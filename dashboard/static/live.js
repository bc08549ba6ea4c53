// Fetches the page again every second, and swaps in those parts marked data-live that changed.
const shown = new Map([...document.querySelectorAll("[data-live]")].map((p) => [p.id, p.outerHTML]));
let isPressed = false;
addEventListener("pointerdown", () => (isPressed = true));
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (isPressed = false));

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A swap would swallow a click, or a selection that is about to be copied.
  if (isPressed || !getSelection().isCollapsed) return;
  for (const old of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(old.id);
    if (!fresh || fresh.outerHTML === shown.get(old.id)) continue;
    shown.set(old.id, fresh.outerHTML);
    const opened = [...old.querySelectorAll("details")].map((details) => details.open);
    fresh.querySelectorAll("details").forEach((details, n) => (details.open = opened[n] ?? details.open));
    old.replaceWith(fresh);
  }
}

async function keepFresh() {
  if (!document.hidden) {
    const offline = document.getElementById("offline");
    await refresh().then(() => (offline.hidden = true), () => (offline.hidden = false));
  }
  setTimeout(keepFresh, 1000);
}

if (shown.size) setTimeout(keepFresh, 1000);
