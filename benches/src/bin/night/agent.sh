# What the stand-in has the sandbox do, with $id, $mark and $logs set. It does its task, or puts
# right whatever a merge broke, and prints what it found.
found=nothing
[ -f "out/$id" ] || found=fresh
# Two tasks share a mark, and the gate fails on a tree that has it twice.
if [ -n "$mark" ] && grep -l "$mark" out/* | grep -qv "^out/$id$"; then
    grep -qs "$mark" "out/$id" && found=broken
    mark=
fi
printf '%s\n' "$id" $mark >"out/$id"
if grep -q '^<<<<<<<' CHANGELOG; then
    found=conflict
    kept=$(grep -v '^[<=>|]\{7\}' CHANGELOG | awk '!seen[$0]++')
    echo "$kept" >CHANGELOG
fi
[ -z "$logs" ] || grep -qx "$id" CHANGELOG || echo "$id" >>CHANGELOG
echo "found=$found"
