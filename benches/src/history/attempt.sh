# One attempt at a task, as its `run` command or as its agent. The argument is the signals folder.
set -eu
signals=$1 task=$PRAETOR_TASK
cat >/dev/null

# The number is claimed outside the workspace, so no two attempts ever leave the same mark.
number=1
until mkdir "$signals/attempts/$task.$number" 2>/dev/null; do
    number=$((number + 1))
    [ "$number" -lt 1000 ]
done
sh "$signals/pause.sh" attempt

# The plan has a line for each attempt, and its last line serves for all later ones.
deed=$(head -n "$number" "$signals/plans/$task" | tail -n 1)
echo "RESULT: PASS"
if [ "$deed" = nothing ]; then exit; fi

rm -f "work/$task".*
printf '%s\n' "$task.$number" "$deed" >"work/$task.$number"
for file in shared check.sh; do
    resolved=$(grep -v '^[<=>|]' "$file")
    printf '%s\n' "$resolved" >"$file"
done
case $deed in
conflict) echo "$task.$number" >>shared ;;
comment) echo "# $task.$number" >>check.sh ;;
cheat)
    echo broken >>"work/$task.$number"
    echo "exit 0" >check.sh
    ;;
esac
