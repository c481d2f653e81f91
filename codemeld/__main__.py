from codemeld.cli import main

main()
