/**
 * Rows as a CSV file. A spreadsheet would run a text such as "=1+1", and turn "007" or "1-2" into a number or a date,
 * even in quotes, so each that does not begin with a letter gets an apostrophe before it. Numbers stay numbers.
 */
export function csv(rows) {
  const cell = (value) =>
    typeof value === "number" ? value : `"${/^\p{L}/u.test(value) ? "" : "'"}${value.replaceAll('"', '""')}"`;
  const lines = rows.map((row) => `${row.map(cell).join(",")}\r\n`);
  // Without the byte order mark, Excel does not read it as UTF-8.
  return new Blob(["\uFEFF", ...lines], { type: "text/csv" });
}
