// Finds what two lists have in common, and marks where two texts differ.

const MOST_COMPARISONS = 10_000_000;

/**
 * Pairs [left, right] in order, along the longest common subsequence; an item with no partner has null.
 * Where the lists' middles are too long to compare quickly, none of their items gets a partner.
 */
function align(left, right, key = (item) => item) {
  const [a, b] = [left.map(key), right.map(key)];
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) start++;
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) (endA--, endB--);

  const pairs = left.slice(0, start).map((item, i) => [item, right[i]]);
  let [i, j] = [start, start];
  if ((endA - start) * (endB - start) <= MOST_COMPARISONS) {
    const width = endB - start + 1;
    const longest = new Uint16Array((endA - start + 1) * width);
    const at = (x, y) => (x - start) * width + y - start;
    for (let x = endA - 1; x >= start; x--) {
      for (let y = endB - 1; y >= start; y--) {
        longest[at(x, y)] =
          a[x] === b[y]
            ? longest[at(x + 1, y + 1)] + 1
            : Math.max(longest[at(x + 1, y)], longest[at(x, y + 1)]);
      }
    }
    while (i < endA && j < endB) {
      if (a[i] === b[j]) pairs.push([left[i++], right[j++]]);
      else if (longest[at(i + 1, j)] >= longest[at(i, j + 1)]) pairs.push([left[i++], null]);
      else pairs.push([null, right[j++]]);
    }
  }
  while (i < endA) pairs.push([left[i++], null]);
  while (j < endB) pairs.push([null, right[j++]]);
  while (i < a.length) pairs.push([left[i++], right[j++]]);
  return pairs;
}

/** Each text as nodes: what only the left one has is in <del>, and what only the right one has in <ins>. */
function markDifferences(left, right) {
  const words = /\s+|[\p{L}\p{M}\p{N}_]+(?:\.\d+)?|[^]/gu;
  const lines = /[^\n]*\n|[^\n]+/g;
  const unit = Math.max(left.length, right.length) > 4000 && left.includes("\n") ? lines : words;
  const pairs = align(left.match(unit) ?? [], right.match(unit) ?? []);
  return ["del", "ins"].map((tag, side) => {
    const own = pairs.filter((pair) => pair[side] != null);
    const alone = (n) => own[n] != null && own[n][1 - side] == null;
    const stretches = [];
    own.forEach((pair, n) => {
      // A shared space between two changed words would chop one change into many.
      const marked = alone(n) || (pair[side] === " " && alone(n - 1) && alone(n + 1));
      if (stretches.at(-1)?.marked === marked) stretches.at(-1).text += pair[side];
      else stretches.push({ marked, text: pair[side] });
    });
    return stretches.map(({ marked, text }) => (marked ? h(tag, {}, text) : text));
  });
}
