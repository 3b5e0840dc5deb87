# Adapts the manual's Markdown to a terminal before lowdown formats it. Run with sed -E -z.
# A table's rows become a definition list, because its columns would be too narrow to read.
s/\n\|[^\n]*\n\|[-|: ]+\n/\n/g
s/\\\|/\x01/g
s/\n\| *([^|\n]*) \| *([^|\n]*) \| *([^|\n]*) \| *([^|\n]*)\|/\n\n\1 (\2; default: \3)\n: \4/g
s/; default: \)\n/)\n/g
s/; default: required\)\n/; required)\n/g
s/\n\| *([^|\n]*) \| *([^\n]*)\|/\n\n\1\n: \2/g
s/\x01/|/g
# A page's title becomes a section, and a link keeps the name of its file but not its anchor.
s/^# [^\n]*/\U&/
s/\[([^][]*)\]\(#[^()]*\)/\1/g
s/(\]\([^()#]*)#[^()]*\)/\1)/g
