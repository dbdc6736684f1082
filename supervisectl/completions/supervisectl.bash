# bash completion for supervisectl. The program itself knows its commands and the daemon's nodes.

# shellcheck disable=SC2162 # read is meant to take off backslashes
_supervisectl()
{
    local words typed part offers offer
    # COMP_WORDS is cut at : and =, which names may hold. The mark keeps an empty last word, and
    # read without -r takes off backslashes and runs nothing.
    IFS=$' \t' read -a words <<< "${COMP_LINE:0:COMP_POINT}."
    words[-1]=${words[-1]%.}
    words=("${words[@]/#\~\//$HOME/}")
    typed=${words[-1]}
    IFS= read part <<< "$2"

    COMPREPLY=()
    offers=$("${words[0]}" complete -- "${words[@]:1}" 2> /dev/null)
    if (( $? == 3 )); then
        compopt -o default
    elif [[ $offers ]]; then
        while IFS=$'\t' read -r offer _; do
            printf -v offer %q "${offer#"${typed%"$part"}"}"
            COMPREPLY+=("$offer")
        done <<< "$offers"
    fi
}

complete -F _supervisectl supervisectl
