"use strict";
const getElement = (id) => document.getElementById(id);
const counts = JSON.parse(getElement("counts").textContent);
const slider = getElement("threshold");

// Returns a function that puts a dot on the named curve, at coordinates from 0 to 1.
function createMarker(name) {
  const square = getElement(name + "-square");
  const dot = document.createElementNS(square.namespaceURI, "circle");
  dot.id = name + "-point";
  dot.setAttribute("r", 5);
  dot.style.cssText = "fill: #d55e00; stroke: #fff; stroke-width: 1.5";
  square.ownerSVGElement.append(dot);
  return (x, y) => {
    const box = square.getBBox();
    dot.style.display = Number.isNaN(y) ? "none" : "";
    dot.setAttribute("cx", box.x + x * box.width);
    dot.setAttribute("cy", box.y + (1 - (y || 0)) * box.height);
  };
}

const markRoc = createMarker("roc");
const markPr = createMarker("pr");

function updateDisplay() {
  const index = slider.valueAsNumber;
  const tp = counts.true_positives[index];
  const fp = counts.false_positives[index];
  const cells = { tp, fp, fn: counts.positives - tp, tn: counts.negatives - fp };
  const rates = {
    precision: tp / (tp + fp),
    recall: tp / counts.positives,
    specificity: cells.tn / counts.negatives,
  };
  for (const [id, value] of Object.entries(cells)) {
    const digits = value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
    getElement(id).textContent = value.toLocaleString("en-US", digits);
  }
  for (const [id, value] of Object.entries(rates)) {
    getElement(id).textContent = Number.isNaN(value) ? "undefined" : (100 * value).toFixed(1) + "%";
  }
  const thresholdText = String(Number(counts.thresholds[index].toPrecision(4)));
  getElement("threshold-value").textContent = thresholdText;
  slider.setAttribute("aria-valuetext", thresholdText);
  markRoc(1 - rates.specificity, rates.recall);
  markPr(rates.recall, rates.precision);
}

slider.addEventListener("input", updateDisplay);
getElement("reset").addEventListener("click", () => {
  slider.value = counts.initial_index;
  updateDisplay();
});
// In a notebook the page may be laid out only later, and until then the curves have no size.
new ResizeObserver(updateDisplay).observe(document.body);
updateDisplay();
