// Keeps a view live: fetches it again when the server's pulse changes, and patches what differs.

const PULSE_MS = 300;
const view = document.getElementById("view");
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

function say(id, text) {
  Object.assign(document.getElementById(id), { textContent: text, hidden: !text });
}

// A field is the person's once they have touched it, and `seen` vouches for what was first shown.
const touched = new WeakSet();
const isKept = (node) => touched.has(node) || node.name === "seen";
const keyOf = (node) => `${node.nodeName} ${node.id ?? ""} ${node.getAttribute?.("name") ?? ""}`;

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (isKept(old) || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const attribute = fresh.getAttributeNode(name);
    if (name === "open" || old.getAttribute(name) === attribute?.value) continue;
    if (attribute) old.setAttributeNode(attribute.cloneNode());
    else old.removeAttribute(name);
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    // Only an element is worth looking ahead for, and what it passes is gone.
    let match = next;
    while (match && keyOf(match) !== keyOf(child)) {
      match = child.nodeType === Node.ELEMENT_NODE && (child.id || !match.id) ? match.nextSibling : null;
    }
    if (!match) {
      old.insertBefore(child, next);
      continue;
    }
    while (next !== match) next = remove(next);
    patch(match, child);
    next = match.nextSibling;
  }
  while (next) next = remove(next);
}

function remove(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

let refreshes = 0;

async function refresh() {
  const own = ++refreshes;
  const page = parse(await (await fetch(location.href)).text());
  const fresh = page.getElementById("view");
  if (own !== refreshes || !fresh) return;
  const typed = [...view.querySelectorAll("#answer textarea, #answer input")].filter((field) => touched.has(field));
  const step = presentStep()?.textContent;
  patch(view, fresh);
  document.title = page.title;
  const lost = typed.filter((field) => !field.isConnected && field.value).map((field) => field.value);
  if (lost.length) say("notice", `Your answer was not taken. You had typed:\n${lost.join("\n")}`);
  if (presentStep()?.textContent !== step) centre("smooth");
}

const presentStep = () => view.querySelector(".canvas .current");

function centre(behavior) {
  const canvas = view.querySelector(".canvas");
  const step = presentStep() ?? canvas?.querySelector(".start");
  if (!step) return;
  const [outer, inner] = [canvas, step].map((each) => each.getBoundingClientRect());
  const offset = (start, size) => inner[start] + inner[size] / 2 - outer[start] - outer[size] / 2;
  canvas.scrollBy({ left: offset("left", "width"), top: offset("top", "height"), behavior });
}

let lastPulse;

async function poll() {
  try {
    const reply = await fetch(`/pulse?view=${encodeURIComponent(decodeURI(location.pathname))}`);
    const pulse = await reply.text();
    say("offline", reply.status === 401 ? "statemark ui was started again. Open its new address in another tab, and this one goes on." : "");
    if (reply.status !== 401 && pulse !== lastPulse) await refresh();
    lastPulse = pulse;
  } catch {
    say("offline", "statemark ui is not running, so this may be out of date.");
  }
}

(async () => {
  for (;;) {
    // A hidden tab only keeps the count in its title up to date.
    await new Promise((wake) => {
      setTimeout(wake, document.hidden ? 10_000 : PULSE_MS);
      document.onvisibilitychange = wake;
    });
    await poll();
  }
})();

// What is typed into an answer outlasts a reload, and a question that is put again.
const draftOf = (form) => JSON.parse(sessionStorage.getItem(form.dataset.draft) ?? "{}");

document.addEventListener("input", ({ target }) => {
  touched.add(target);
  const form = target.closest("[data-draft]");
  if (form) sessionStorage.setItem(form.dataset.draft, JSON.stringify({ ...draftOf(form), [target.name]: target.value }));
});

for (const form of document.querySelectorAll("[data-draft]")) {
  for (const [name, value] of Object.entries(draftOf(form))) {
    const field = form.elements.namedItem(name);
    if (field) touched.add(Object.assign(field, { value }));
  }
}

let isSending = false;

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (isSending) return;
  isSending = true;
  try {
    const body = new URLSearchParams(new FormData(form, event.submitter));
    const reply = await fetch(form.action, { method: "POST", body });
    if (reply.ok) {
      if (!new URL(reply.url).searchParams.has("changed")) sessionStorage.removeItem(form.dataset.draft);
      return location.assign(reply.url);
    }
    const text = await reply.text();
    say("notice", parse(text).getElementById("problem")?.textContent ?? text);
    await refresh();
  } catch {
    say("notice", "No reply came from statemark ui.");
  } finally {
    isSending = false;
  }
});

// A step opens beside the diagram, which stays where it is.
document.addEventListener("click", async (event) => {
  if (event.target.id === "notice" && getSelection().isCollapsed) say("notice", "");
  const link = event.target.closest("a[data-here], .canvas a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.getAttribute("href") ?? link.href.baseVal);
  await refresh();
  view.querySelector(".detail")?.scrollIntoView({ block: "nearest" });
});

addEventListener("popstate", refresh);
addEventListener("keydown", ({ key }) => key === "Escape" && say("notice", ""));
centre("instant");
