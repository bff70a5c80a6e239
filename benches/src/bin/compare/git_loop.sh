# The baseline: a worktree, a commit and a merge for each task in turn, with no sandbox and no record.
for file in .praetor/tasks/*.md; do
    id=${file##*/}; id=${id%.md}
    git worktree add -q -b "$id" "../$id" main
    (cd "../$id"; claude "BENCH:$id:0::"; git add --all; git commit -qm "$id")
    git merge -q --no-ff --no-edit "$id"
    git worktree remove "../$id"
    git branch -qd "$id"
done
