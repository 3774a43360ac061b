// Reads the form and lays out the answer. `decide`, printed from the rules, makes every judgement.
(decide, { choices, starts, answers, labels, names, isText, conditions, rules, scoring, onlyClasses }) => {
  const form = document.querySelector(".try-row");
  const start = form.querySelector(".start select");
  const fields = [...form.querySelectorAll(".fields :is(input, select)")];
  const [banner, working] = form.querySelectorAll(".banner, .working");
  const NUMBER = /^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|(inf(inity)?))$/i;

  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };

  // Undefined for text that is not a number.
  function valueOf(field, at) {
    if (choices[at]) return choices[at][field.value] ?? (isText[at] ? "" : NaN);
    const text = field.value.trim().replaceAll("−", "-");
    if (!text) return NaN;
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
    const lines = rule.conditions.map((each, at) => [answer.holds[at], ...conditions[each]]);
    // A score's conditions only say which rows have one.
    const told = lines.filter(([holds]) => !(holds && scoring)).sort((a, b) => a[0] - b[0]);
    const rows = told.map(([holds, at, text, bounds]) =>
      [names[at], shown(at, answer, bounds), text, mark(holds, holds ? "met" : "fails")]);
    return rows.length ? [table(["Feature", "Value", "Must be", "Result"], rows)] : [];
  }

  function distanceTable({ axes, radius, squared }, answer) {
    if (!axes.length) return [];
    const isUsable = (at) => Math.abs(answer.values[at]) <= 1e50;
    const lines = axes.map((axis, at) => [answer.terms[at], ...axis]);
    lines.sort((a, b) => isUsable(a[1]) - isUsable(b[1]) || b[0] - a[0] || 0);
    const rows = lines.map(([term, at, centre, weight]) => {
      const adds = isUsable(at) || term === 0 ? short(term) : mark(false, "unknown");
      return [names[at], shown(at, answer), String(centre), String(weight), adds];
    });
    const terms = table(["Feature", "Value", "Centre", "Weight", "Adds"], rows);
    if (!answer.measured) return [element("p", {}, mark(false, "Its distance cannot be measured.")), terms];
    const distance = squared ? Math.sqrt(answer.total) : answer.total;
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

  function standing({ sums, position }) {
    const rivals = sums.map((_, at) => at).filter((at) => at != position);
    const [rival] = rivals.sort((a, b) => sums[b] - sums[a]);
    const bar = scoring.cutoff ?? sums[rival];
    const [own, other] = toldApart(sums[position], bar);
    const side = ["below", "exactly on", "above"][1 + Math.sign(sums[position] - bar)];
    const against = rivals.length ? `against ${other} for ${scoring.sums[rival].label}` : `${side} the cut-off of ${other}`;
    return `Its score for ${scoring.sums[position].label} is ${own}, ${against}.`;
  }

  function scoreTable(answer) {
    if (!answer.score) return [];
    const { sums, position, added } = answer.score;
    const { baseline, features } = scoring.sums[position];
    const lines = features.map((at, place) => [added[place] / scoring.divisor, at]);
    const rows = lines.sort((a, b) => Math.abs(b[0]) - Math.abs(a[0])).map(([amount, at]) =>
      [names[at], shown(at, answer), short(amount).replace(/^≈?(?=\d)/, amount ? "$&+" : "")]);
    const total = [element("strong", {}, "Score"), "", element("strong", {}, short(sums[position]))];
    return [table(["Feature", "Value", "Adds"], [["Baseline", "", short(baseline)], ...rows, total])];
  }

  function announce(tone, title, ...words) {
    banner.className = `banner ${tone}`;
    banner.replaceChildren(element("strong", {}, title), element("p", {}, ...words));
  }

  function update() {
    const row = fields.map(valueOf);
    fields.forEach((field, at) => field.setAttribute("aria-invalid", row[at] === undefined));
    working.replaceChildren();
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
    if (scoring) words = [answer.score ? standing(answer.score) : "It has no score."];
    if (!answer.accepted) words.push(` Main reason: ${answer.reason}.`);
    // Green would mislead where the class may be a refusal.
    const tone = !answer.accepted ? "concerns" : onlyClasses ? "unproven" : "supported";
    announce(tone, answers[answer.label], ...words);
    working.append(...conditionTable(rule, answer), ...distanceTable(rule, answer), ...scoreTable(answer));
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
