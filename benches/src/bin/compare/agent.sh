#!/bin/sh
# Stands in for Claude Code. The prompt holds `BENCH:<id>:<seconds>:<parents>:`. It sleeps that long,
# and writes out/<id>.txt with its id, any parent whose file it could not see, and when it worked.
[ "$1" = --version ] && { echo "1.0.0 (stand-in)"; exit 0; }
prompt="$*"
case "$prompt" in
*BENCH:*) ;;
*--input-format*)
    # Its input stays open, and each control request waits for an answer.
    while IFS= read -r prompt; do
        case "$prompt" in
        *BENCH:*) break ;;
        *'"control_request"'*)
            id=${prompt#*'"request_id":'}; id=${id#*\"}; id=${id%%\"*}
            printf '{"type":"control_response","response":{"subtype":"success","request_id":"%s","response":{}}}\n' "$id"
        esac
    done ;;
*) prompt=$(cat) ;;
esac
case "$prompt" in *BENCH:*) ;; *) echo "the prompt names no task" >&2; exit 9 ;; esac

rest=${prompt#*BENCH:}; id=${rest%%:*}
rest=${rest#*:}; seconds=${rest%%:*}
rest=${rest#*:}; parents=${rest%%:*}
seen=ok span=
IFS=,; for parent in $parents; do [ -f "out/$parent.txt" ] || seen="missing-$parent"; done; unset IFS
if [ "$seconds" != 0 ]; then
    began=$(date +%s.%N); sleep "$seconds"; span="$began $(date +%s.%N)"
fi
echo "$id $seen $span" >>"out/$id.txt"
case "$*" in
*--output-format*json*) printf '%s\n' '{"type":"result","subtype":"success","is_error":false,"result":"RESULT: PASS\nSUMMARY: done","structured_output":{"result":"PASS","summary":"done"}}' ;;
*) printf 'RESULT: PASS\nSUMMARY: done\n' ;;
esac
