# Completion for latchkey(1). It asks no server, so it doesn't complete the names of locks.

# The finished words that are neither options nor their values. Everything from run's command on is kept.
function __latchkey_operands
    set -l valued --url --password-file --prefix --timeout --restart-grace -w --wait -E \
        --conflict-exit-code --ttl --owner --replicas --adopt -c --command --permits --max-hold \
        --once-per --limit --token --duration -j --concurrency
    set -l operands
    set -l skip
    for word in (commandline -opc)[2..]
        if set -q operands[3]
            set -a operands $word
        else if set -q skip[1]
            set skip
        else if contains -- $word $valued; or string match -qr -- '^-[nxeso]+[wEc]$' $word
            set skip 1
            test $word = --adopt; and set -a operands handoff
        else if string match -q -- '--adopt=*' $word
            set -a operands handoff
        else if not string match -q -- '-*' $word
            set -a operands $word
        end
    end
    string join \n -- $operands
end

# Whether the subcommand is one of the arguments, if there are any, and no command has begun.
function __latchkey_in
    set -l operands (__latchkey_operands)
    not set -q operands[3]; and not contains -- -- (commandline -opc); or return
    not set -q argv[1]; or contains -- "$operands[1]" $argv
end

function __latchkey_wants_subcommand
    set -l operands (__latchkey_operands)
    contains -- "$operands" '' help
end

function __latchkey_command
    set -l operands (__latchkey_operands)
    test "$operands[1]" = run; and set -q operands[2]; or return
    set -l current (commandline -ct)
    not set -q operands[3]; and string match -q -- '-*' $current; and return
    complete -C (string join ' ' -- (string escape -- $operands[3..]) "$current")
end

complete -c latchkey -f -a '(__latchkey_command)'

set -l first complete -c latchkey -n __latchkey_wants_subcommand
$first -a run -d 'Run a command while holding a lock'
$first -a acquire -d 'Take a lock and print its handoff'
$first -a release -d 'End a hold that acquire began'
$first -a list -d 'Show the held locks'
$first -a status -d 'Show who holds a lock'
$first -a break -d 'Take a lock away from its holder'
$first -a bench -d 'Measure the round trip and rate of a lock'
$first -a doctor -d 'Check how well the server suits locks'
$first -a help -d 'Show the options of a subcommand'

set -l any complete -c latchkey -n __latchkey_in
$any -s h -l help -d 'Print the help'
$any -s V -l version -d 'Print the version'
$any -l url -x -d 'The Redis, etcd or ZooKeeper server'
$any -l redlock -d 'Lock a majority of several servers'
$any -l password-file -rF -d 'Read the password from a file'
$any -l prefix -x -d 'Put before each name'
$any -l timeout -x -d 'Limit on one request'
$any -l restart-grace -x -d 'Time for holders to take locks back after a restart'
$any -l allow-eviction -d 'Lock on a server that is evicting keys'

set -l locking complete -c latchkey -n '__latchkey_in run acquire'
$locking -s n -l nb -l nonblock -l nonblocking -d 'Do not wait'
$locking -s w -l wait -xa forever -d 'Wait this long, also through an outage'
$locking -s E -l conflict-exit-code -x -d 'Exit status when busy'
$locking -l ttl -x -d 'Length of the lease'
$locking -l owner -x -d 'Description for status'
$locking -l adopt -x -d 'Take over the lock of a handoff'
$locking -l no-fence -d 'Take the lock without a fence'
$locking -l verbose -d 'Say how long it took, or why not'

set -l run complete -c latchkey -n '__latchkey_in run'
$run -s c -l command -x -d 'Run a string with the shell'
$run -s x -s e -l exclusive -d 'Be the only holder'
$run -s s -l shared -d 'Take a read lock'
$run -l permits -x -d 'Be one of at most this many holders'
$run -l no-watchdog -d 'Do not renew the lease'
$run -l max-hold -x -d 'Stop the command to be done by then'
$run -l once-per -xa '@hourly @daily @weekly' -d 'Run once per period across all hosts'
$run -l retry-on-failure -d 'Give the period back if the command fails'
$run -s o -l close -l leave-running -d 'Let background processes live on'

set -l break complete -c latchkey -n '__latchkey_in break'
$break -l token -x -d 'The token of the holder'
$break -l keep-out -d 'Let nobody in until the holder has stopped'
$break -l no-keep-out -d 'Free the lock at once'
$break -l force -d 'Also if the key does not look like a lock'
$break -l period -d 'Reset the period of run --once-per'

complete -c latchkey -n '__latchkey_in list' -l watch -d 'Refresh until interrupted'
complete -c latchkey -n '__latchkey_in list' -l limit -x -d 'Show at most this many'
complete -c latchkey -n '__latchkey_in bench' -l duration -x -d 'How long to measure'
complete -c latchkey -n '__latchkey_in bench' -s j -l concurrency -x -d 'Threads for the rate'
complete -c latchkey -n '__latchkey_in doctor' -l ttl -x -d 'TTL to compare with the failover time'
complete -c latchkey -n '__latchkey_in run acquire bench' -l replicas -x -d 'Replicas that must confirm the lock'
complete -c latchkey -n '__latchkey_in acquire list status bench doctor' -l json -d 'Print JSON'
