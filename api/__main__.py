from biomezoo.cli import main

main()
