// The status page. Names and values become text nodes through element() and data(), never markup.

const POLL_MS = 2000, PATIENCE_MS = 15000;
const MOST_TABLES = 200, MOST_DIFFERENCES = 100, MOST_REPORTS = 50;
const TONES = {
  streaming: 'good', copied: 'good', copying: 'busy', blocked: 'bad', parked: 'bad',
  pass: 'good', repaired: 'good', fail: 'bad', error: 'bad',
  changed: 'warn', missing: 'warn', extra: 'warn',
};
const ACTIONS = {
  apply: ['applied', 'good'], keep: ['sink kept', 'quiet'], recopy: ['re-snapshot', 'busy'], park: ['parked', 'bad'],
};
const FAILURES = {fail: 'rows differ', error: 'not compared'};
const UNKNOWN = 'Unknown until the pipeline has read its state.';
const STATES = ['parked', 'blocked', 'copying', 'streaming', 'copied'];

const $ = selector => document.querySelector(selector);
const view = {data: null, report: null, range: 0, pending: new Set(), rows: new Map(), pointer: null};

// ---- Elements and words ----

function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  made.append(...children.flat().filter(child => child || child === 0));
  return made;
}

// Characters that cannot be seen, or that turn the text around, are spelled out.
function data(text) {
  const unseen = /[\p{Cc}\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/gu;
  return element('bdi', '', String(text).replace(unseen, c => '\\u' + c.charCodeAt(0).toString(16).padStart(4, '0')));
}

const pill = (text, tone = TONES[text]) => element('span', `pill ${tone}`, text);
const line = (classes, text) => text && element('p', classes, data(text));

// Leaves alone what has not changed, so that a selection or the focus in it stays.
function fill(parent, ...children) {
  const fresh = element('div', '', ...children).childNodes, old = parent.childNodes;
  if (fresh.length !== old.length || [...fresh].some((node, i) => !node.isEqualNode(old[i])))
    parent.replaceChildren(...fresh);
}

const count = number => number.toLocaleString('en-US');
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
const brief = number => String(Number(number.toPrecision(3)));

function scaled(number, units) {
  if (number === null) return 'unknown';
  const [size, unit] = units.findLast(([size]) => number >= size) ?? units.find(([size]) => size === 1);
  return (number / size >= 1000 ? Math.round(number / size) : brief(number / size)) + unit;
}

const BYTES = [' B', ' KiB', ' MiB', ' GiB', ' TiB'].map((unit, i) => [1024 ** i, unit]);
const SECONDS = [[0.001, ' ms'], [1, ' s'], [60, ' min'], [3600, ' h'], [86400, ' d']];
const RATES = [[1, ''], [1e3, 'k'], [1e6, 'M']];

// By the pipeline's clock, which the browser's may differ from.
function moment(time) {
  const seconds = (Date.parse(time) - Date.parse(view.data.now)) / 1000, span = Math.abs(seconds);
  const [size, unit] = SECONDS.findLast(([size]) => span >= size) ?? [1, ''];
  const words = span < 60 ? 'under a minute' : Math[seconds > 0 ? 'round' : 'floor'](span / size) + unit;
  const made = element('time', '', seconds > 0 ? `in ${words}` : span < 60 ? 'just now' : `${words} ago`);
  made.title = made.dateTime = time;
  return made;
}

// ---- Requests ----

class Refusal extends Error {}

async function ask(path, body) {
  const token = sessionStorage.getItem('token');
  const response = await fetch(path, {
    headers: token ? {Authorization: `Bearer ${token}`} : {},
    ...(body ? {method: 'POST', body: JSON.stringify(body)} : {signal: AbortSignal.timeout(PATIENCE_MS)}),
  });
  const answer = await response.json();
  if (response.ok) return answer;
  throw Object.assign(new Refusal(answer.error), {status: response.status, remedy: answer.remedy});
}

let noticeTimer;

function notify(tone, ...words) {
  clearTimeout(noticeTimer);
  $('#notice').className = `alert ${tone}`;
  $('#notice').hidden = false;
  fill($('#notice span'), words);
  if (tone === 'good') noticeTimer = setTimeout(() => { $('#notice').hidden = true; }, 5000);
}

// `done` is given the answer, and says what to tell.
async function order(verb, body, done) {
  view.pending.add(verb);
  $('#notice').hidden = true;
  render();
  try {
    notify(...done(await ask(`api/${verb}`, body)));
  } catch (failure) {
    notify('bad', `Cannot ${verb}: `, data(failure.message), line('', failure.remedy));
  }
  await refresh();
  view.pending.delete(verb);
  render();
}

function verify(table) {
  order('verify', {diff: true, values: $('#values').checked, ...(table && {tables: [table]})}, report => {
    view.report = report;
    return report.ok ? ['good', `The verification${table ? ' of this table' : ''} has passed.`] : ['warn', 'The verification has not passed.'];
  });
}

function resync(table) {
  fill($('#question'), 'Re-snapshot ', table ? data(table) : 'every table', '?');
  fill($('#consequence'), 'All rows are read from the source again. The snapshot replaces what the sink holds, ',
       'including rows that only the sink still has.', !table && ' The pipeline also restarts from a new position in the log.');
  $('#confirm').onclick = () => {
    $('dialog').close();
    order('resync', table ? {tables: [table]} : {all: true},
          () => ['good', `The re-snapshot will start${view.data.status.paused ? ' after the pause' : ''}.`]);
  };
  $('dialog').showModal();
}

// A report that cannot be had leaves its summary, which the status has.
async function fetchReport(summary) {
  if (!summary || view.report?.id === summary.id || view.pending.has('verify')) return;
  const report = await ask('api/verification').catch(failure => {
    if (!(failure instanceof Refusal)) throw failure;
  });
  view.report = report?.id === summary.id ? report : {id: summary.id};
}

function askForToken() {
  if (sessionStorage.getItem('token')) fill($('#refusal'), 'That token is wrong.');
  sessionStorage.removeItem('token');
  view.data = view.report = null;
  $('main').hidden = $('#offline').hidden = true;
  $('#login').hidden = false;
  $('#token').focus();
}

let refreshes = 0;

async function refresh() {
  const mine = ++refreshes;
  try {
    const fresh = await ask('page/data');
    await fetchReport(fresh.status.verification);
    if (mine !== refreshes) return;
    view.data = fresh;
    $('#login').hidden = $('#offline').hidden = true;
    $('main').hidden = false;
  } catch (failure) {
    if (mine !== refreshes) return;
    if (failure.status === 401) return askForToken();
    $('#offline').hidden = false;
    fill($('#offline'), failure instanceof Refusal ? data(failure.message) : 'The pipeline does not answer.',
         view.data && ` Showing its state at ${new Date(view.data.now).toLocaleString()}.`);
  }
  render();
}

async function poll() {
  const began = performance.now();
  if ($('#login').hidden) await refresh();
  setTimeout(poll, Math.min(Math.max(POLL_MS, 5 * (performance.now() - began)), PATIENCE_MS));
}

// ---- Charts ----

const AGE = 0, LAG_SECONDS = 1, LAG_BYTES = 2, RETAINED = 3, CHANGES = 4, COPIED = 5;

function shape(tag, attributes, text) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text ?? '';
  return made;
}

// A round number that is no lower, and whose half is round too.
function ceiling(number, units) {
  const [size] = units.findLast(([size]) => number >= size) ?? units[0];
  const power = 10 ** Math.floor(Math.log10(number / size));
  return size * power * [1, 2, 3, 4, 6, 8, 10].find(step => step * power * size >= number * 0.9999);
}

// A figure that was not known is a gap in the curve.
function curves(points, column, x, y) {
  const runs = [[]];
  for (const point of points) point[column] === null ? runs.push([]) : runs.at(-1).push(point);
  return runs.filter(run => run.length).flatMap(run => {
    const path = run.map(point => `${x(point[AGE]).toFixed(1)},${y(point[column]).toFixed(1)}`).join('L');
    return [shape('path', {class: 'area', d: `M${x(run[0][AGE])},${y(0)}L${path}V${y(0)}Z`}),
            shape('path', {class: 'curve', d: `M${path}h0`})];
  });
}

// `caption` gives the words for a point: the one under the pointer, or else `present`.
function chart(id, {title, series, units, least, present, caption}) {
  const svg = $(`#${id} svg`), {width, height, left} = svg.getBoundingClientRect();
  const {seconds, points} = view.data.history[view.range];
  const span = [60, 120, 240, 600, 1800, 3600, 14400, 43200].find(
      step => step <= seconds && step >= (points[0]?.[AGE] ?? 0)) ?? seconds;
  const top = ceiling(Math.max(least, ...points.flatMap(point => series.map(([column]) => point[column]))), units);
  const x = age => width - 1 - age / span * (width - 56), y = value => height - 20 - value / top * (height - 28);
  const parts = [0, 0.5, 1].flatMap(part => [
    shape('line', {x1: x(span), x2: x(0), y1: y(part * top), y2: y(part * top)}),
    shape('text', {x: x(span) - 6, y: y(part * top) + 4, 'text-anchor': 'end'}, part ? scaled(part * top, units) : 0),
    shape('text', {x: x(part * span), y: height - 3, 'text-anchor': ['end', 'middle', 'start'][2 * part]},
          part ? `${scaled(part * span, SECONDS)} ago` : 'now'),
  ]);
  for (const [column, tone] of series) {
    parts.push(shape('g', {class: tone}));
    parts.at(-1).append(...curves(points, column, x, y));
  }
  const distance = point => Math.abs(left + x(point[AGE]) - view.pointer.x);
  const chosen = view.pointer?.id === id && points.length && points.reduce((a, b) => distance(a) < distance(b) ? a : b);
  if (chosen) parts.push(shape('line', {class: 'cursor', x1: x(chosen[AGE]), x2: x(chosen[AGE]), y1: y(top), y2: y(0)}));
  svg.replaceChildren(...parts);
  const [figure, ...more] = caption(chosen || present);
  const time = chosen && new Date(Date.parse(view.data.now) - 1000 * chosen[AGE]).toLocaleTimeString();
  fill($(`#${id} figcaption`), element('p', 'quiet', title, time && ` at ${time}`),
       element('p', '', element('strong', '', figure), more));
}

function renderCharts() {
  const {status, history, max_retained_log: limit} = view.data, recent = history[0].points.slice(-3);
  const rate = column => recent.reduce((sum, point) => sum + point[column], 0) / Math.max(recent.length, 1);
  const present = [0, status.lag_seconds, status.lag_bytes, status.retained_bytes, rate(CHANGES), rate(COPIED)];
  chart('lag', {
    title: 'Lag', series: [[LAG_SECONDS, 'busy']], units: SECONDS, least: 1, present,
    caption: point => [scaled(point[LAG_SECONDS], SECONDS),
                       point[LAG_BYTES] !== null && element('span', 'quiet', `${scaled(point[LAG_BYTES], BYTES)} of log behind`)],
  });
  chart('throughput', {
    title: 'Rows per second', series: [[COPIED, 'second'], [CHANGES, 'busy']], units: RATES, least: 10, present,
    caption: point => [scaled(point[CHANGES] + point[COPIED], RATES),
                       element('span', 'busy', `${scaled(point[CHANGES], RATES)} streamed`), ' · ',
                       element('span', 'second', `${scaled(point[COPIED], RATES)} snapshot`)],
  });
  chart('retained', {
    title: 'Log retained on the source', series: [[RETAINED, 'busy']], units: BYTES, least: 1024, present,
    caption: point => [scaled(point[RETAINED], BYTES), limit > 0 &&
                       element('span', point[RETAINED] > limit ? 'bad' : 'quiet', `of ${scaled(limit, BYTES)} allowed`)],
  });
}

// ---- Sections ----

const tablesIn = state => view.data.status.tables.filter(table => table.state === state).length;

function condition() {
  const {status, unready} = view.data;
  if (!$('#offline').hidden) return ['no answer', 'bad'];
  if (unready) return [unready, ['retrying', 'stalled'].includes(unready) ? 'bad' : 'busy'];
  if (status.paused) return ['paused', 'warn'];
  if (tablesIn('copying')) return ['copying', 'busy'];
  if (status.lag_seconds === null) return ['lag unknown', 'warn'];
  if (status.lag_seconds > view.data.usual_lag_seconds) return ['behind', 'warn'];
  return ['running', status.problems.length ? 'warn' : 'good'];
}

function renderHeader() {
  const {status, source, sink, version, started} = view.data, [word, tone] = condition();
  const [parked, blocked] = ['parked', 'blocked'].map(state => tablesIn(state) && `${count(tablesIn(state))} ${state}`);
  const differs = status.verification?.fail && 'rows differ';
  document.title = `${status.name}: ${[word, parked, blocked, differs].filter(Boolean).join(', ')} · trueup`;
  fill($('#name'), status.name);
  fill($('#state'), pill(word, tone), [parked, blocked, differs].map(text => text ? pill(text, 'bad') : null));
  fill($('#about'), `${source} → ${sink} · trueup ${version} · started `, moment(started));
  $('#pause').hidden = $('#pause-for').hidden = status.paused;
  $('#resume').hidden = !status.paused;
  fill($('#problems'),
       status.paused && element('div', 'alert warn', element('p', '',
           'Paused. The source retains its log until the pipeline resumes',
           status.paused_until ? [', ', moment(status.paused_until)] : null, '.')),
       view.data.guest && element('div', 'alert warn', element('p', '',
           'You are not the user who runs this pipeline, so messages are hidden and the buttons are disabled. ',
           'With a token under ', element('code', '', 'control'), ', anyone who has the token sees everything.')),
       status.problems.map(problem => element('div', 'alert bad', element('strong', '', `${problem.where}: `),
                                              data(problem.message), line('', problem.remedy))));
}

function stateOf(table) {
  // A table is only as current as the pipeline is.
  const parts = [pill(table.state, table.state === 'streaming' && condition()[1] !== 'good' ? 'quiet' : TONES[table.state])];
  const failure = FAILURES[table.verification?.status];
  if (failure) parts.push(' ', pill(failure, 'bad'));
  if (table.state === 'copying' && table.chunks) {
    // The estimate may be too low, so a copy that runs never shows as complete.
    const percent = Math.min(Math.floor(100 * table.rows_copied / Math.max(table.row_estimate, 1)), 99);
    parts.push(Object.assign(element('progress'), {max: 100, value: percent}),
               element('span', 'quiet', `${percent}% of about ${count(Math.max(table.row_estimate, table.rows_copied))}`));
  } else if (table.state === 'copying') {
    parts.push(element('span', 'quiet', ' waiting for its snapshot'));
  } else if (table.since) {
    parts.push(' ', element('span', 'quiet', moment(table.since)), line('bad', table.reason), line('quiet', table.remedy));
  }
  const unfit = plural(table.unfit_values, 'unfit value');
  return [...parts, table.unfit_values > 0 && (table.preserved_values > 0 ? line('quiet', `${unfit} preserved`) : line('warn', `${unfit} replaced`))];
}

function rowOf(name) {
  if (!view.rows.has(name)) {
    const button = (text, act) => Object.assign(element('button', text.toLowerCase(), text), {onclick: () => act(name)});
    view.rows.set(name, element('tr', '', element('td', '', data(name)), element('td', 'quiet'), element('td'),
                                element('td', 'number'), element('td', 'number'),
                                element('td', 'number tight', button('Verify', verify), button('Resync', resync))));
  }
  return view.rows.get(name);
}

function renderTables() {
  const wanted = $('#filter').value.trim().toLowerCase(), all = view.data.status.tables;
  const chosen = all.filter(table => table.state === wanted || `${table.table}\n${table.target ?? ''}`.toLowerCase().includes(wanted))
      .sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || (a.table < b.table ? -1 : 1));
  const rows = chosen.slice(0, MOST_TABLES).map(table => {
    const row = rowOf(table.table);
    [data(table.target ?? ''), stateOf(table), count(table.rows_copied), count(table.changes)]
        .forEach((content, i) => fill(row.cells[i + 1], content));
    return row;
  });
  const old = $('#tables').children;
  if (rows.length !== old.length || rows.some((row, i) => row !== old[i])) $('#tables').replaceChildren(...rows);
  fill($('#census'), STATES.filter(tablesIn).map(state => `${count(tablesIn(state))} ${state}`).join(' · '));
  fill($('#more'), chosen.length > rows.length ? `And ${count(chosen.length - rows.length)} more; use the filter to find them.`
                                               : !rows.length && (all.length ? 'No table matches.' : view.data.status.tables_known ? 'No tables yet.' : UNKNOWN));
}

const valueOf = value => value === null ? element('code', 'quiet', 'NULL') : element('code', '', data(JSON.stringify(value)));

function differenceOf({kind, key, columns}) {
  const keys = Object.entries(key).map(([name, value]) => element('div', '', data(name), ' = ', valueOf(value)));
  const details = Object.entries(columns).map(([name, sides]) => element('div', '', data(name),
      Object.entries(sides).flatMap(([side, value], i) => [element('span', 'quiet', `${i ? ',' : ':'} ${side} `), valueOf(value)])));
  const absent = {missing: 'not in the sink', extra: 'only in the sink'}[kind];
  return element('tr', '', element('td', 'tight', pill(kind)),
                 element('td', '', keys.length ? keys : element('span', 'quiet', details.length ? 'none' : 'none; verify with values')),
                 element('td', '', absent && element('div', 'quiet', absent), !absent || !keys.length ? details : null));
}

function reportOf(entry) {
  const rows = entry.differences, hidden = rows.length - MOST_DIFFERENCES;
  return element('article', '',
      element('p', '', pill(entry.status), ' ', element('strong', '', data(entry.table)), 'source_rows' in entry &&
              element('span', 'quiet', ` · ${plural(entry.source_rows, 'row')} in the source, ${count(entry.sink_rows)} in the sink`)),
      line('', entry.reason), line('quiet', entry.remedy),
      rows.length > 0 && element('table', '',
          element('thead', '', element('tr', '', ['Row', 'Key', 'What differs'].map(title => element('th', '', title)))),
          element('tbody', '', rows.slice(0, MOST_DIFFERENCES).map(differenceOf))),
      hidden > 0 && line('quiet', `And ${plural(hidden, 'more row')}, which /api/verification lists.`),
      line('quiet', entry.not_compared && `Not compared: ${entry.not_compared.join(', ')}`),
      (entry.notes ?? []).map(note => line('quiet', note)));
}

function renderVerification() {
  const {verification: last, verifying, tables, tables_known: known} = view.data.status, mine = view.pending.has('verify');
  const underWay = (mine || verifying) && line('busy', `A verification is running.${mine ? ' It ends if this page is closed.' : ''}`);
  if (!last) return fill($('#verification'), underWay || line('quiet', known ? 'None has run yet.' : UNKNOWN));
  const report = view.report?.id === last.id ? view.report : {};
  const notable = (report.tables ?? []).filter(entry => entry.status !== 'pass' || entry.not_compared || entry.notes)
      .sort((a, b) => (a.status === 'pass') - (b.status === 'pass'));
  const counts = Object.entries({pass: 'passed', fail: 'failed', repaired: 'repaired', error: 'not compared', unverified: 'never verified'})
      .filter(([status]) => last[status]).map(([status, words]) => `${plural(last[status], 'table')} ${words}`);
  const earlier = tables.filter(({verification}) => FAILURES[verification?.status] && verification.id !== last.id);
  const verdict = !last.ok ? pill(last.fail ? 'rows differ' : 'incomplete', 'bad')
                           : last.unverified ? pill('partly verified', 'warn') : pill('equal', 'good');
  fill($('#verification'), underWay,
       element('p', '', verdict,
               ` ${counts.join(', ')} `, element('span', 'quiet', '· ', moment(last.time), ` · run ${last.id}`)),
       (report.problems ?? [last.problem]).map(text => line('bad', text)),
       (report.notes ?? []).map(text => line('quiet', text)),
       !report.tables && !last.ok && !mine && !view.data.guest && line('quiet', 'Its report is not kept here. Verify again to see the rows.'),
       last.fail > 0 && element('p', 'quiet', element('code', '', 'trueup verify --repair'), ' fixes the rows, and so does a resync.'),
       earlier.slice(0, MOST_REPORTS).map(({table, verification}) => element('article', '', element('p', '',
           pill(verification.status), ' ', element('strong', '', data(table)),
           element('span', 'quiet', ' · ', moment(verification.time), ` · run ${verification.id}`)))),
       notable.slice(0, MOST_REPORTS).map(reportOf),
       notable.length > MOST_REPORTS && line('quiet', `And ${plural(notable.length - MOST_REPORTS, 'more table')}.`));
}

function renderSchemaChanges() {
  const rows = view.data.schema_changes.map(entry => element('tr', '',
      element('td', 'quiet tight', moment(entry.time)),
      element('td', '', data(entry.table), line('quiet', entry.change), line('quiet', entry.reason)),
      element('td', 'number tight', pill(...ACTIONS[entry.action] ?? [entry.action, 'quiet']))));
  fill($('#schema-changes'), rows.length ? element('table', '', element('tbody', '', rows)) : line('quiet', 'None so far.'));
}

function render() {
  if (!view.data) return;
  const {status, copies} = view.data, offline = !$('#offline').hidden;
  $('main').classList.toggle('stale', offline);
  renderHeader();
  renderCharts();
  renderTables();
  renderVerification();
  renderSchemaChanges();
  const disable = (selector, verb, hindered) => document.querySelectorAll(selector).forEach(button => {
    button.disabled = offline || view.data.guest || hindered || view.pending.has(verb);
  });
  disable('#pause', 'pause');
  disable('#resume', 'resume');
  disable('#verify, .verify', 'verify', status.verifying || status.paused);
  disable('#resync-all, .resync', 'resync', !copies);
}

// ---- Start ----

$('#pause').onclick = () => order('pause', $('#pause-for').value ? {for: $('#pause-for').value} : {},
                                  () => ['good', 'Everything that was read is in the sink.']);
$('#resume').onclick = () => order('resume', {}, () => ['good', 'The pipeline has resumed.']);
$('#verify').onclick = () => verify();
$('#resync-all').onclick = () => resync();
$('#cancel').onclick = () => $('dialog').close();
$('#notice button').onclick = () => { $('#notice').hidden = true; };
$('#filter').oninput = window.onresize = render;
$('#login').onsubmit = event => {
  event.preventDefault();
  // A header holds bytes, and the token's are those of UTF-8.
  sessionStorage.setItem('token', String.fromCharCode(...new TextEncoder().encode($('#token').value.trim())));
  $('#token').value = '';
  fill($('#refusal'));
  refresh();
};
document.querySelectorAll('#ranges button').forEach((button, index, buttons) => {
  button.onclick = () => {
    view.range = index;
    buttons.forEach(other => other.setAttribute('aria-pressed', other === button));
    renderCharts();
  };
});
for (const figure of document.querySelectorAll('figure')) {
  figure.querySelector('svg').onpointermove = figure.querySelector('svg').onpointerleave = event => {
    view.pointer = event.type === 'pointermove' ? {id: figure.id, x: event.clientX} : null;
    renderCharts();
  };
}
poll();
