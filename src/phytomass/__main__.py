from phytomass.cli import main

main()
