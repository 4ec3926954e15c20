#compdef latchkey
# It asks no server, so it doesn't complete the names of locks.

local curcontext=$curcontext state state_descr line
local -A opt_args
local -a subcommands common locking own
local json='--json[print JSON]'
local name='1: :_guard "^-*" "lock name"'
local replicas='--replicas=[replicas that must confirm the lock]:count: '

subcommands=(
  'run:run a command while holding a lock'
  'acquire:take a lock and print its handoff'
  'release:end a hold that acquire began'
  'list:show the held locks'
  'status:show who holds a lock'
  'break:take a lock away from its holder'
  'bench:measure the round trip and rate of a lock'
  'doctor:check how well the server suits locks'
  'help:show the options of a subcommand'
)
common=(
  {-h,--help}'[print the help]'
  {-V,--version}'[print the version]'
  '*--url=[the Redis, etcd or ZooKeeper server]:URL: '
  '--redlock[lock a majority of several servers]'
  '--password-file=[read the password from a file]:file:_files'
  '--prefix=[put before each name]:prefix: '
  '--timeout=[limit on one request]:duration: '
  '--restart-grace=[time for holders to take locks back after a restart]:duration: '
  '--allow-eviction[lock on a server that is evicting keys]'
)
locking=(
  {-n,--nb,--nonblock,--nonblocking}'[do not wait]'
  {-w+,--wait=}'[wait this long, also through an outage]:duration:(forever)'
  {-E+,--conflict-exit-code=}'[exit status when busy]:status: '
  '--ttl=[length of the lease]:duration: '
  '--owner=[description for status]:text: '
  '--adopt=[take over the lock of a handoff]:handoff: '
  '--no-fence[take the lock without a fence]'
  '--verbose[say how long it took, or why not]'
  $replicas
)

_arguments -C $common '(-): :->subcommand' '(-)*:: :->arguments' && return

if [[ $state == subcommand || $words[1] == help ]]; then
  _describe subcommand subcommands
  return
fi
[[ $state == arguments ]] || return

case $words[1] in
  run)
    own=(
      $locking
      {-c+,--command=}'[run a string with the shell]:command:_cmdstring'
      {-x,-e,--exclusive}'[be the only holder]'
      {-s,--shared}'[take a read lock]'
      '--permits=[be one of at most this many holders]:count: '
      '--no-watchdog[do not renew the lease]'
      '--max-hold=[stop the command to be done by then]:duration: '
      '--once-per=[run once per period across all hosts]:period:(@hourly @daily @weekly)'
      '--retry-on-failure[give the period back if the command fails]'
      {-o,--close,--leave-running}'[let background processes live on]'
    )
    (( $words[(I)--adopt(|=*)] )) || own+=($name)
    own+=('*:::command:_normal')
    ;;
  acquire) own=($locking $json $name) ;;
  release) own=('1: :_guard "^-*" handoff') ;;
  list) own=($json '--watch[refresh until interrupted]' '--limit=[show at most this many]:count: ' '1: :_guard "^-*" pattern') ;;
  status) own=($json $name) ;;
  break)
    own=(
      '--token=[the token of the holder]:token: '
      '--keep-out[let nobody in until the holder has stopped]'
      '--no-keep-out[free the lock at once]'
      '--force[also if the key does not look like a lock]'
      '--period[reset the period of run --once-per]'
      $name
    )
    ;;
  bench)
    own=(
      $json $replicas
      '--duration=[how long to measure]:duration: '
      {-j+,--concurrency=}'[threads for the rate]:count: '
    )
    ;;
  doctor) own=($json '--ttl=[TTL to compare with the failover time]:duration: ') ;;
esac
_arguments -s -S $common $own
