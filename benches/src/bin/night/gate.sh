#!/bin/sh
# The project's gate. Its arguments are how long it takes, on how many trees in a hundred its first
# run fails, and the folder in which it notes each run.
seconds=$1 flaky=$2 notes=$3
sleep "$seconds"
verdict=passed
if [ -e RED ]; then
    verdict=red
elif grep -h '^mark' out/* | sort | uniq -d | grep . || grep '^<<<<<<<' CHANGELOG; then
    verdict=broken
elif [ "$flaky" != 0 ]; then
    tree=$(cat out/* CHANGELOG | cksum)
    tree=${tree%% *}
    [ $((tree % 100)) -lt "$flaky" ] && mkdir "$notes/$tree" 2>/dev/null && verdict=flaked
fi
echo "$verdict" >>"$notes/runs"
[ "$verdict" = passed ] || { echo "a test failed"; exit 1; }
