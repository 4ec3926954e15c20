# shellcheck shell=bash
# Completion for latchkey(1). It asks no server, so it doesn't complete the names of locks.

# Sets the caller's `flags`, and `valued` for the options that take a value.
_latchkey_options() {
  flags='-h --help -V --version --redlock --allow-eviction'
  valued='--url --password-file --prefix --timeout --restart-grace'
  case $1 in
    run | acquire)
      flags+=' -n --nb --nonblock --nonblocking --verbose --no-fence'
      valued+=' -w --wait -E --conflict-exit-code --ttl --owner --replicas --adopt'
      ;;
  esac
  case $1 in
    run)
      flags+=' -x -e --exclusive -s --shared -o --close --leave-running --retry-on-failure'
      flags+=' --no-watchdog'
      valued+=' -c --command --permits --max-hold --once-per'
      ;;
    acquire | status) flags+=' --json' ;;
    doctor) flags+=' --json' valued+=' --ttl' ;;
    list) flags+=' --json --watch' valued+=' --limit' ;;
    break) flags+=' --keep-out --no-keep-out --force --period' valued+=' --token' ;;
    bench) flags+=' --json' valued+=' --duration -j --concurrency --replicas' ;;
  esac
}

# The command that begins at the word with this index.
_latchkey_command() {
  if declare -F _command_offset >/dev/null; then
    _command_offset "$1"
  elif (($1 == COMP_CWORD)); then
    mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")
  else
    compopt -o default
  fi
}

# Bash splits an argument such as redis://host:6379 at each : and =. This sets the caller's `joined`
# for the index of each word that only continues an argument.
_latchkey_find_joined() {
  local rest=$COMP_LINE index
  for index in "${!COMP_WORDS[@]}"; do
    [[ $rest == [[:space:]]* ]] || joined[index]=1
    rest=${rest#*"${COMP_WORDS[index]}"}
  done
}

# The value of this option.
_latchkey_value() {
  local offers=''
  case $1 in
    --password-file) compopt -o default ;;
    -w | --wait) offers=forever ;;
    --once-per) offers='@hourly @daily @weekly' ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$2")
}

_latchkey() {
  local current=$2 subcommand='' named='' flags valued word offers=''
  local -a joined=()
  local -i at
  COMPREPLY=()
  _latchkey_find_joined
  _latchkey_options ''
  for ((at = 1; at < COMP_CWORD; at++)); do
    word=${COMP_WORDS[at]}
    [[ $word =~ ^-[nxeso]+([wEc])$ ]] && word=-${BASH_REMATCH[1]}
    if [[ " $valued " == *" $word "* ]]; then
      [[ $word == --adopt ]] && named=1
      at+=1
    elif [[ $word == -- && $subcommand == run ]]; then
      _latchkey_command $((at + 1))
      return 0
    elif [[ $word == -* || $word == help ]]; then
      continue
    elif [[ -z $subcommand ]]; then
      subcommand=$word
      _latchkey_options "$subcommand"
    elif [[ $subcommand == run && -n $named ]]; then
      _latchkey_command "$at"
      return 0
    else
      named=1
    fi
    while [[ -n ${joined[at + 1]-} ]]; do at+=1; done
    if ((at >= COMP_CWORD)); then
      _latchkey_value "$word" "$current"
      return 0
    fi
  done

  if [[ $current == -* ]]; then
    offers="$flags $valued"
  elif [[ -z $subcommand ]]; then
    offers='run acquire release list status break bench doctor help'
  elif [[ $subcommand == run && -n $named ]]; then
    _latchkey_command "$COMP_CWORD"
    return 0
  fi
  mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$current")
}

complete -F _latchkey latchkey
