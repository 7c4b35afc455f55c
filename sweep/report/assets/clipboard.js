// This script makes buttons that copy text.

const COPIED_MS = 1500;

// The older way, for a page that is served over plain HTTP or denied the clipboard API.
function copyThroughEvent(text) {
  let isCopied = false;
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
    isCopied = true;
  };
  document.addEventListener("copy", fill);
  document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return isCopied;
}

async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return copyThroughEvent(text);
  }
}

function copyButton(text) {
  const button = element("button", { className: "copy", title: "Copy the whole name", ariaLive: "polite" }, "Copy");
  button.onclick = async () => {
    if (!(await copyText(text))) return prompt("The browser refused to copy. Copy the name from here:", text);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
  };
  return button;
}
