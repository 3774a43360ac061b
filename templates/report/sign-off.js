// A field prints only what fits in it, so paper gets a copy that can grow and cross pages.
for (const field of document.querySelectorAll('.sign-off :is([type="text"], textarea)')) {
  const copy = document.createElement("span");
  copy.className = "typed";
  field.after(copy);
  const update = () => (copy.textContent = field.value);
  field.addEventListener("input", update);
  addEventListener("beforeprint", update);
  field.classList.add("on-screen");
}
