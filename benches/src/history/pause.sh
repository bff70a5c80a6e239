# If the person waits for an `attempt` or a `check`, the first to get here stops until they are done.
signals=${0%/*}
if [ -e "$signals/await-$1" ] && mv "$signals/await-$1" "$signals/paused" 2>/dev/null; then
    while [ -e "$signals/paused" ]; do sleep 0.02; done
fi
