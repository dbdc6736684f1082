# fish completion for supervisectl. The program itself knows its commands and the daemon's nodes.

function __supervisectl_offers
    set -l words (commandline -opc | string replace -r -- '^~/' "$HOME/")
    set -l typed (commandline -ct)
    set -l word (string unescape -- "$typed")
    command $words[1] complete -- $words[2..-1] "$word" 2>/dev/null
    if test $status -eq 3
        __fish_complete_path "$typed"
    end
end

complete -c supervisectl -f -a '(__supervisectl_offers)'
