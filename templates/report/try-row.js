// Reads the form and lays out the answer. `decide`, printed from the rules, judges and ranks.
(decide, { choices, starts, answers, labels, names, isText, isDate, sentences, conditions, rules, sums, tone }) => {
  const form = document.querySelector(".try-row");
  const start = form.querySelector(".start select");
  const fields = [...form.querySelectorAll(".fields :is(input, select)")];
  const [banner, working] = form.querySelectorAll(".banner, .working");
  const NUMBER = /^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|(inf(inity)?))$/i;
  const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:\.\d+)?(Z|[+-]\d\d:\d\d)?)?$/;

  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };

  // Date.parse would take a time without a zone as local, and 30 February as in March.
  function secondsOf(text) {
    const [, day, time = "00:00", zone = "Z"] = DATE.exec(text) ?? [];
    const seconds = Date.parse(`${day}T${time}${zone}`) / 1000;
    return !Number.isNaN(seconds) && new Date(day).toISOString().startsWith(day) ? seconds : undefined;
  }

  // Undefined for text that is not a number, or not a date.
  function valueOf(field, at) {
    if (choices[at]) return choices[at][field.value] ?? (isText[at] ? "" : NaN);
    const text = field.value.trim().replaceAll("−", "-");
    if (!text) return NaN;
    if (isDate[at]) return secondsOf(text);
    return NUMBER.test(text) ? Number(text.replace(/inf\w*/i, "Infinity")) : undefined;
  }

  // The fewest digits, from four, with which the numbers still compare as they do in full.
  function digitsFor(compare) {
    let digits = 4;
    while (digits < 17 && compare(digits) != compare(17)) digits++;
    return digits;
  }
  const rounded = (number, digits) => Number(number.toPrecision(digits));
  function short(number, digits = 4) {
    if (rounded(number, Math.max(digits, 7)) == number) return String(number);
    return `≈${rounded(number, digits)}`;
  }

  function toldApart(first, second) {
    const digits = digitsFor((each) => Math.sign(rounded(first, each) - rounded(second, each)));
    return [short(first, digits), short(second, digits)];
  }

  function shown(at, answer, bounds = []) {
    if (choices[at]) return fields[at].selectedOptions[0].text;
    const number = answer.values[at];
    if (Number.isNaN(number)) return "missing";
    if (at < fields.length) return String(number);
    if (Math.abs(number) > 1e50) return "out of range";
    const sides = (digits) => bounds.map((bound) => Math.sign(rounded(number, digits) - bound)).join();
    return short(number, digitsFor(sides));
  }

  function table(head, rows) {
    const headings = head.map((text) => element("th", { scope: "col" }, text));
    const lines = rows.map(([name, ...cells]) =>
      element("tr", {}, element("th", {}, name), ...cells.map((cell) => element("td", {}, cell))));
    const parts = [element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...lines)];
    return element("div", { className: "scroll" }, element("table", {}, ...parts));
  }

  const mark = (holds, text) => element("span", { className: holds ? "" : "bad" }, text);

  function conditionTable(rule, answer) {
    // A score's conditions only say which rows have one.
    const told = answer.checks.filter(({ holds }) => !(holds && sums.length));
    const rows = told.map(({ at, holds }) => {
      const [text, bounds] = conditions[rule.conditions[at]];
      return [names[at], shown(at, answer, bounds), text, mark(holds, holds ? "met" : "fails")];
    });
    return rows.length ? [table(["Feature", "Value", "Must be", "Result"], rows)] : [];
  }

  function checkTable({ kept }) {
    const rows = sentences.map((sentence, at) => [sentence, mark(kept[at], kept[at] ? "kept" : "broken")]);
    const broken = rows.filter((_, at) => !kept[at]);
    if (broken.length) return [table(["Check", "Result"], broken)];
    return rows.length ? [element("p", {}, "It keeps every check.")] : [];
  }

  function distanceTable({ axes, radius }, answer) {
    if (!answer.axes.length) return [];
    const rows = answer.axes.map(({ at, holds, term }) =>
      [names[at], shown(at, answer), ...axes[at].map(String), holds ? short(term) : mark(false, "unknown")]);
    const terms = table(["Feature", "Value", "Centre", "Weight", "Adds"], rows);
    const { distance, squared } = answer;
    if (distance === null) return [element("p", {}, mark(false, "Its distance cannot be measured.")), terms];
    const [found, limit] = toldApart(distance, radius);
    // A root can round a distance just past the limit back onto the radius.
    const side = answer.joint ? "within" : distance > radius ? "beyond" : "just beyond";
    const verdict = `It lies ${found} from the centre, ${side} the radius of ${limit}.`;
    const method = squared
      ? "Each feature adds the square of (value − centre) × weight. The distance is the square root of the sum"
      : "Each feature adds (value − centre) × weight, without its sign. The distance is the sum";
    const aside = element("p", { className: "aside" }, `${method}, ${short(answer.total)}.`);
    return [element("p", {}, mark(answer.joint, verdict)), terms, aside];
  }

  function scoreText({ sums: totals, position, rival }) {
    const { label, cutoff } = sums[position];
    if (sums.length == 1 && cutoff === null) return `Its score is ${short(totals[0])}.`;
    const [own, other] = toldApart(totals[position], cutoff ?? totals[rival]);
    const opening = `Its score for ${label} is ${own}`;
    if (cutoff === null) return `${opening}, against ${other} for ${sums[rival].label}.`;
    let side = "exactly on";
    if (totals[position] != cutoff) side = totals[position] > cutoff ? "above" : "below";
    return `${opening}, ${side} the cut-off of ${other}.`;
  }

  function scoreTable(answer) {
    if (!answer.score) return [];
    const { sums: totals, position, amounts } = answer.score;
    const rows = amounts.map(([at, amount]) =>
      [names[at], shown(at, answer), short(amount).replace(/^≈?(?=\d)/, amount ? "$&+" : "")]);
    const total = [element("strong", {}, "Score"), "", element("strong", {}, short(totals[position]))];
    return [table(["Feature", "Value", "Adds"], [["Baseline", "", short(sums[position].baseline)], ...rows, total])];
  }

  function announce(look, title, ...words) {
    banner.className = `banner ${look}`;
    banner.replaceChildren(element("strong", {}, title), element("p", {}, ...words));
  }

  function update() {
    const row = fields.map(valueOf);
    fields.forEach((field, at) => field.setAttribute("aria-invalid", row[at] === undefined));
    working.replaceChildren();
    if (isDate[row.indexOf(undefined)]) {
      const advice = "Write it as 2024-03-14 or 2024-03-14 15:30:00, or leave it empty if it is missing.";
      return announce("unproven", "No answer", `${names[row.indexOf(undefined)]} is not a date. ${advice}`);
    }
    if (row.includes(undefined)) {
      const advice = "Use a point for decimals and no other separator, or leave it empty if it is missing.";
      return announce("unproven", "No answer", `${names[row.indexOf(undefined)]} is not a number. ${advice}`);
    }
    const answer = decide(row);
    const rule = rules[answer.rule];
    const anchor = `rule-${answer.rule}`;
    const link = element("a", document.getElementById(anchor) ? { href: `#${anchor}` } : {}, `rule ${answer.rule}`);
    const whose = labels.length > 1 ? ` (${labels[rule.label]})` : "";
    let words = answer.accepted ? ["It is inside ", link, "."] : ["The nearest is ", link, `${whose}.`];
    if (sums.length) words = [answer.score ? scoreText(answer.score) : "It has no score."];
    if (!answer.accepted) words.push(` Main reason: ${answer.reason}.`);
    announce(answer.accepted ? tone : "concerns", answers[answer.label], ...words);
    working.append(...checkTable(answer), ...conditionTable(rule, answer), ...distanceTable(rule, answer), ...scoreTable(answer));
  }

  function fill() {
    fields.forEach((field, at) => (field.value = starts[start.selectedIndex][at]));
    update();
  }

  start.addEventListener("change", fill);
  form.querySelector("button").addEventListener("click", fill);
  form.querySelector(".fields").addEventListener("input", update);
  // The cards that it links to may come later in the page.
  addEventListener("DOMContentLoaded", () => {
    fill();
    form.hidden = false;
  });
}
