const form = document.getElementById("filters");
const cases = [...document.querySelectorAll(".case")].map((element) => ({
  element,
  kinds: element.dataset.kind.split(" "),
  checks: element.dataset.check.split(" "),
  text: element.textContent.toLowerCase(),
}));

function filter() {
  const { kind, check, text, count } = form.elements;
  let shown = 0;
  for (const one of cases) {
    const matches =
      (!kind.value || one.kinds.includes(kind.value)) &&
      (!check.value || one.checks.includes(check.value)) &&
      one.text.includes(text.value.toLowerCase());
    one.element.hidden = !matches;
    shown += matches;
  }
  count.value = `${shown} of ${cases.length}`;
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
filter();
