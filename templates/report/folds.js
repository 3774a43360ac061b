// A link to a folded section opens it, so that it stays open when the reader moves on.
function openTarget() {
  const fold = document.querySelector(":target > .fold");
  if (fold) fold.open = true;
}
addEventListener("hashchange", openTarget);
addEventListener("load", openTarget);
document.documentElement.classList.add("scripted");
