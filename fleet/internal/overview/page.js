// The page is whole without this script, which only hides and shows what is there.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const filter = document.getElementById("filter");
const box = filter.querySelector("input");
const stateButtons = all("button", filter);

// A term may be part of any word. "tag:gpu" and "machine:web-1" must match a whole one.
const wordsOf = (element) => ` ${element.dataset.words.toLowerCase()} `;
const termsOf = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);
const has = (words, term) => words.includes(/^(tag|machine):./.test(term) ? ` ${term} ` : term);

const machines = all("#machines tbody tr").map((element) => ({
  element,
  name: element.dataset.name,
  state: element.dataset.state,
  words: wordsOf(element),
}));

// Each group, mark and line of the timeline has words of its own, and the machines that it is about.
const things = all("[data-rows]").map((element) => ({
  element,
  words: wordsOf(element),
  machines: termsOf(element.dataset.rows).map((row) => machines[row]),
}));

const machineHas = (machine, term) => has(machine.words, term) || term === `machine:${machine.name.toLowerCase()}`;

// A list shows its first matches, and more each time that its button is pressed.
class List {
  constructor(element) {
    const section = element.closest("section");
    this.items = [...element.children];
    this.first = Number(element.dataset.first);
    this.none = section.querySelector(".none[hidden]");
    this.more = section.querySelector(".more");
    this.more.addEventListener("click", () => this.show(this.limit + this.step));
    element.removeAttribute("tabindex"); // It no longer scrolls.
  }

  filter(isExcluded) {
    this.matches = this.items.filter((item) => !isExcluded(item));
    this.show(this.first);
  }

  show(limit) {
    const shown = new Set(this.matches.slice(0, limit));
    const left = this.matches.length - shown.size;
    for (const item of this.items) item.hidden = !shown.has(item);
    this.limit = limit;
    this.step = left <= 200 ? left : Math.min(left, Math.max(4 * limit, 100));
    this.more.hidden = left === 0;
    this.more.textContent = `Show ${this.step.toLocaleString("en")} more` + (left > this.step ? ` of ${left.toLocaleString("en")}` : "");
    if (this.none) this.none.hidden = this.matches.length > 0;
  }
}

const lists = all("[data-first]").map((element) => new List(element));
const marks = all(".chart g");
const dots = all(".map > span");

function applyFilter() {
  const terms = termsOf(box.value);
  const states = stateButtons.filter((button) => button.getAttribute("aria-pressed") === "true").map((button) => button.value);
  const fits = (machine, wanted) => (states.length === 0 || states.includes(machine.state)) && wanted.every((term) => machineHas(machine, term));

  const excluded = new Set();
  const names = new Set();
  for (const machine of machines) {
    if (fits(machine, terms)) names.add(machine.name);
    else excluded.add(machine.element);
  }
  for (const thing of things) {
    // The terms that a thing lacks must all fit one of its machines.
    const lacking = terms.filter((term) => !has(thing.words, term));
    const matches = (lacking.length === 0 && states.length === 0) || thing.machines.some((machine) => fits(machine, lacking));
    if (!matches) excluded.add(thing.element);
  }

  for (const list of lists) list.filter((item) => excluded.has(item));
  for (const mark of marks) mark.classList.toggle("out", excluded.has(mark));
  for (const dot of dots) dot.classList.toggle("out", !names.has(dot.dataset.name));
  const isFiltered = terms.length + states.length > 0;
  filter.querySelector("output").value = isFiltered ? `${names.size.toLocaleString("en")} of ${machines.length.toLocaleString("en")} machines` : "";
}

box.addEventListener("input", applyFilter);
for (const button of stateButtons) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") !== "true");
    applyFilter();
  });
}
document.querySelector(".map").addEventListener("click", (event) => {
  const dot = event.target.closest("[data-name]");
  if (!dot) return;
  const term = `machine:${dot.dataset.name}`;
  box.value = box.value === term ? "" : term;
  applyFilter();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== box && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    box.focus();
  }
});

document.body.classList.add("scripted");
filter.hidden = false;
applyFilter();
