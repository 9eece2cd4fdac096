probe() {
    require python3
    python3 "$HOME/probe.py" "$@"
}

tools() { python3 "$HOME/install.py" tools; }
resolve() { python3 "$HOME/install.py" resolve; }
install() { python3 "$HOME/install.py" install; }
