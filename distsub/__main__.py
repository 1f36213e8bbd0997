from distsub.cli import main

main()
