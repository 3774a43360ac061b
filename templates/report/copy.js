// Very long code is stored compressed, to keep this file small.
function wholeText(code) {
  if (!code.dataset.packed) return code.textContent;
  const bytes = Uint8Array.from(atob(code.dataset.packed), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).text();
}

for (const listing of document.querySelectorAll(".listing")) {
  const button = listing.querySelector("button");
  const code = listing.querySelector("pre code");
  button.addEventListener("click", async () => {
    const text = await wholeText(code);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // Browsers withhold the clipboard from a page served over plain HTTP.
      code.textContent = text;
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
