# SPDX-License-Identifier: BSD-3-Clause
# Turns lines of "MODULE NAME VALUE" into a Markdown table. MODULE is the
# variable own or rival. The nth values of the two modules come from the same round.
# Other lines pass through.

function sort(values, count,    i, j, moved) {
    for (i = 2; i <= count; i++) {
        moved = values[i]
        for (j = i; j > 1 && values[j - 1] > moved; j--)
            values[j] = values[j - 1]
        values[j] = moved
    }
}

function median(module, name,    i, values, count) {
    count = counts[module, name]
    if (count == 0)
        return ""
    for (i = 1; i <= count; i++)
        values[i] = samples[module, name, i]
    sort(values, count)
    i = values[int((count + 1) / 2)]
    return sprintf(i >= 100 ? "%.0f" : "%.3g", i)
}

function ratio(name,    i, values, count) {
    count = counts[rival, name]
    for (i = 1; i <= count; i++) {
        if (samples[own, name, i] == 0)
            return ""
        values[i] = samples[rival, name, i] / samples[own, name, i]
    }
    if (count == 0)
        return ""
    sort(values, count)
    return sprintf("%.2f (%.2f to %.2f)", values[int((count + 1) / 2)],
                   values[1], values[count])
}

NF == 3 && $3 ~ /^[0-9.]+$/ {
    if (!($2 in seen))
        names[++name_count] = $2
    seen[$2]
    samples[$1, $2, ++counts[$1, $2]] = $3 + 0
    next
}

{ print > "/dev/stderr" }

END {
    printf "| Measurement | %s | %s | %s / %s (range) |\n", rival, own, rival, own
    print "|---|--:|--:|--:|"
    for (n = 1; n <= name_count; n++)
        printf "| `%s` | %s | %s | %s |\n", names[n], median(rival, names[n]),
               median(own, names[n]), ratio(names[n])
}
