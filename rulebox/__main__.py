from rulebox.cli.app import main

main()
