// This script shows the charts' tooltip. Plotly's own neither wraps nor stays inside the window.

const TOOLTIP_GAP = 12;
const tooltip = element("div", { className: "hovertext", role: "tooltip" });
const hideTooltip = () => tooltip.remove();

function showTooltip(chart, lines, { clientX, clientY }) {
  tooltip.replaceChildren(...lines.map((line) => element("div", {}, line)));
  chart.append(tooltip);
  const { width, height } = tooltip.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const left = Math.min(clientX + TOOLTIP_GAP, clientWidth - width - TOOLTIP_GAP);
  const fitsBelow = clientY + height + 2 * TOOLTIP_GAP <= clientHeight;
  const top = fitsBelow ? clientY + TOOLTIP_GAP : clientY - height - TOOLTIP_GAP;
  Object.assign(tooltip.style, { left: `${Math.max(left, 0)}px`, top: `${Math.max(top, 0)}px` });
}

addEventListener("wheel", hideTooltip, { passive: true });
addEventListener("touchmove", hideTooltip, { passive: true });
addEventListener("keydown", hideTooltip);
