"use strict";

// Where scripts are blocked, a style unfolds the target of a link.
document.documentElement.classList.add("scripted");

// A finding's address ends in a part that changes with its app's prompt. Where only one finding
// has the rest, it is the one.
function find(id) {
  const start = id.slice(0, id.indexOf(".") + 1);
  const alike = start ? document.querySelectorAll(`[id^="${CSS.escape(start)}"]`) : [];
  return document.getElementById(id) ?? (alike.length === 1 ? alike[0] : null);
}

// A link may lead into something folded. Unfold it, and all around it.
function reveal(hash) {
  const target = find(hash.slice(1));
  let fold = target?.matches(".finding") ? target.firstElementChild : target?.closest("details");
  for (; fold; fold = fold.parentElement.closest("details")) fold.open = true;
  return target;
}

// Whatever the reader opens becomes the page's address, ready to be copied.
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  const id = target.closest("summary")?.parentElement.id;
  if (link) reveal(link.hash);
  else if (id) history.replaceState(null, "", `#${id}`);
});
const follow = () => reveal(location.hash)?.scrollIntoView();
addEventListener("hashchange", follow);
follow();

// The exact figures of the bar under the pointer, or under a finger.
const hint = document.getElementById("hint");

function showHint({ target, clientX, clientY }) {
  const text = target.closest("[data-hint]")?.dataset.hint;
  hint.hidden = !text;
  if (!text) return;
  hint.textContent = text;
  const room = document.documentElement.clientWidth - hint.offsetWidth - 4;
  const above = clientY - hint.offsetHeight - 14;
  hint.style.translate = `${Math.max(4, Math.min(clientX + 12, room))}px ${above > 0 ? above : clientY + 20}px`;
}

document.addEventListener("pointermove", showHint);
document.addEventListener("pointerdown", showHint);
addEventListener("scroll", () => (hint.hidden = true));
